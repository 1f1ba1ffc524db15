"""Arguments that are never written or printed, told by their names."""

import re
from typing import Any

NOTE = "<secret object>"  # what stands in the place of one

_PASSWORD = "password|passwd|passphrase|pwd"
_NAME = re.compile(
    r"^(auth|ak|sk)$"
    rf"|(^|_)({_PASSWORD}|credentials?|authorization)(_|$)"
    r"|(^|_)(secret(_?id)?|(api|access|private|secret|license|app|auth)_?key)(_?\d+)?$"
    r"|token$"
)
_OF_A_TASK = re.compile(r"(^|_)(max|min|start|end|first|last|pad|bos|eos|unk|mask|per)_token$")
_SHORTEST = 6  # a shorter value would be found in the middle of other words and numbers
_names: dict[str, str] = {}  # by each spelling of a value
_latest: dict[str, str] = {}  # by name


def is_secret(name: Any) -> bool:
    words = re.sub(r"(?<=[a-z\d])(?=[A-Z])|[\W_]+", "_", str(name)).lower()
    return bool(_NAME.search(words)) and not _OF_A_TASK.search(words)


def holds_secret(name: Any, value: Any) -> bool:
    """None, an empty text and a switch give nothing away. Nor is `secret=7` a key."""
    empty = value is None or isinstance(value, bool) or (isinstance(value, str) and not value)
    small = isinstance(value, int | float) and len(str(value)) < _SHORTEST
    if empty or not (isinstance(name, str) and is_secret(name)):
        return False
    return not small or bool(re.search(_PASSWORD, name.lower()))


def variable_for(name: str) -> str:
    """The environment variable that a secret is read from, since a run does not store it."""
    return "PARL_DQN_" + re.sub(r"\W", "_", name).upper()


def hide_secrets(value: Any) -> Any:
    """A copy with the note in the place of each, at any depth."""
    if isinstance(value, dict):
        return {k: NOTE if holds_secret(k, v) else hide_secrets(v) for k, v in value.items()}
    return type(value)(map(hide_secrets, value)) if type(value) in (list, tuple) else value


def remember_secrets(value: Any, secret: str = "") -> None:
    """Those anywhere in it, so that they are known again in a library's or a user's message."""
    if isinstance(value, dict):
        for name, item in value.items():
            inner = f"{secret}.{name}" if secret else name if holds_secret(name, item) else ""
            remember_secrets(item, inner)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            remember_secrets(item, secret and f"{secret}.{index}")
    elif secret and isinstance(value, str | int) and value != NOTE:
        if len(str(value)) >= _SHORTEST:
            _names.update(dict.fromkeys((str(value), repr(value).strip("'\"")), secret))
            _latest[secret] = str(value)
        else:
            _names[f"{secret!r}: {value!r}"] = secret  # as a library lists its arguments


def without_secrets(text: str) -> str:
    for value in sorted(_names, key=len, reverse=True):
        text = text.replace(value, NOTE)
    return text


def secrets_named(text: str) -> str:
    """With its name in the place of each, for `secrets_filled`."""
    for value in sorted(_names, key=len, reverse=True):
        text = text.replace(value, f"<secret {_names[value]}>")
    return text


def secrets_filled(text: str) -> str:
    return re.sub(r"<secret ([^<>]+)>", lambda match: _latest.get(match[1], match[0]), text)
