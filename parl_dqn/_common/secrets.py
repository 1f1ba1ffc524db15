"""Arguments that are never written or printed, told by their names."""

import re
from typing import Any

NOTE = "<secret object>"  # what stands in the place of one

_NAME = re.compile(
    r"^(auth|ak|sk)$"
    r"|(^|_)(password|passwd|passphrase|pwd|credentials?|authorization)(_|$)"
    r"|(^|_)(secret(_?id)?|(api|access|private|secret|license|app|auth)_?key)(_?\d+)?$"
    r"|token$"
)
_OF_A_TASK = re.compile(r"(^|_)(max|min|start|end|first|last|pad|bos|eos|unk|mask|per)_token$")
_SHORTEST = 6  # a shorter value would be found in the middle of other words and numbers
_values: set[str] = set()


def is_secret(name: Any) -> bool:
    words = re.sub(r"(?<=[a-z\d])(?=[A-Z])|[\W_]+", "_", str(name)).lower()
    return bool(_NAME.search(words)) and not _OF_A_TASK.search(words)


def holds_secret(name: Any, value: Any) -> bool:
    """None, an empty text and a switch give nothing away."""
    empty = value is None or isinstance(value, bool) or (isinstance(value, str) and not value)
    return not empty and isinstance(name, str) and is_secret(name)


def variable_for(name: str) -> str:
    """The environment variable that a secret is read from, since a run does not store it."""
    return "PARL_DQN_" + re.sub(r"\W", "_", name).upper()


def hide_secrets(value: Any) -> Any:
    """A copy with the note in the place of each, at any depth."""
    if isinstance(value, dict):
        return {k: NOTE if holds_secret(k, v) else hide_secrets(v) for k, v in value.items()}
    return type(value)(map(hide_secrets, value)) if type(value) in (list, tuple) else value


def remember_secrets(value: Any, secret: bool = False) -> None:
    """Those anywhere in it, so that they are known again in a library's or a user's message."""
    if isinstance(value, dict):
        for name, item in value.items():
            remember_secrets(item, secret or holds_secret(name, item))
    elif isinstance(value, list | tuple):
        for item in value:
            remember_secrets(item, secret)
    elif secret and isinstance(value, str | int) and len(str(value)) >= _SHORTEST:
        _values.update({str(value), repr(value).strip("'\"")} - {NOTE})


def without_secrets(text: str) -> str:
    for value in sorted(_values, key=len, reverse=True):
        text = text.replace(value, NOTE)
    return text


def shows_secret(text: str) -> bool:
    return any(value in text for value in _values)
