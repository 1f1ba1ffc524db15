"""Settings as a run keeps them: classes by their names, and no Python object at all."""

from datetime import date, datetime
from pathlib import PurePath
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn.env.named import is_shadowed
from parl_dqn.settings.schema import NOTE, PARTS, Settings

_NAMED = ("env", "wrappers", *PARTS)


def storable(settings: Settings) -> Settings:
    return settings.model_copy(update={n: _stored(v, n in _NAMED) for n, v in settings})


def holds_objects(value: Any) -> bool:
    return any(map(NOTE.fullmatch, _texts(_stored(value, False))))


def with_stored_arguments(stored: Settings, given: dict[str, Any]) -> dict[str, Any]:
    """Where an object is handed over again in `env_args` or the like, the other arguments stay."""
    return {
        name: {**getattr(stored, name, {}), **value}
        if name.endswith("_args") and holds_objects(value)
        else value
        for name, value in given.items()
    }


def without_objects(stored: Settings, given: dict[str, Any]) -> dict[str, Any]:
    """What the stored settings would have to become."""
    plain = {name: value for name, value in given.items() if not holds_objects(value)}
    for name in given.keys() - plain.keys():
        if name.endswith("_args"):
            others = {key: value for key, value in given[name].items() if not holds_objects(value)}
            plain[name] = {**getattr(stored, name), **_stored(others, False)}
    return {**dict(stored), **plain}


def require_at_hand(settings: Settings) -> None:
    """For stored settings, which have only a note in place of an object."""
    for name, value in settings:
        for note in filter(NOTE.fullmatch, _texts(value)):
            raise InputError(
                f"the run was given {note} in {name}, and does not store it; hand it over "
                f"again in Python, as in resume(run_dir, {name}=...) or load_agent"
            )


def _stored(value: Any, by_name: bool) -> Any:
    if isinstance(value, dict):
        return {_stored(k, by_name): _stored(v, False) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_stored(v, by_name) for v in value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, PurePath):
        return str(value)
    if type(value) in (str, int, float, bool, type(None), bytes, date, datetime, set):
        return value
    name = getattr(value, "__qualname__", None)
    if by_name and name and name.isidentifier() and not is_shadowed(value):  # no local, no lambda
        return f"{value.__module__}:{name}"
    label = getattr(getattr(value, "spec", None), "id", None) or getattr(value, "__name__", None)
    return f"<{str(label or type(getattr(value, 'unwrapped', value)).__name__).strip('<>')} object>"


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict | list | tuple):
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        return [text for part in parts for text in _texts(part)]
    return [value] if isinstance(value, str) else []
