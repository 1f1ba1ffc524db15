"""Settings as a run keeps them: classes by their names, and no Python object and no secret."""

import os
from collections import OrderedDict
from datetime import date, datetime
from pathlib import PurePath
from typing import Any

import numpy as np

from parl_dqn._common import secrets
from parl_dqn._common.arguments import Spelled
from parl_dqn._common.errors import InputError
from parl_dqn.env.named import is_shadowed
from parl_dqn.settings.schema import NOTE, PARTS, Settings

_NAMED = ("env", "wrappers", *PARTS)
_PLAIN = str, int, float, bool, type(None), bytes, date, datetime


def storable(settings: Settings) -> Settings:
    values = {name: _stored(value, name in _NAMED) for name, value in settings}
    return settings.model_copy(update=secrets.hide_secrets(values))


def unstored(settings: Settings) -> dict[str, Any]:
    """Those that a run's folder does not have in full, to hand them over again."""
    return {name: value for name, value in settings if _lacks_something(value)}


def _lacks_something(value: Any) -> bool:
    return holds_objects(value) or secrets.NOTE in _texts(secrets.hide_secrets(value))


def holds_objects(value: Any) -> bool:
    return any(map(NOTE.fullmatch, _texts(secrets.hide_secrets(_stored(value, False)))))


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
            others = {k: v for k, v in given[name].items() if not holds_objects({k: v})}
            plain[name] = {**getattr(stored, name), **_stored(others, False)}
    return {**dict(stored), **plain}


def at_hand(settings: Settings) -> Settings:
    """Stored settings have notes. A secret's is filled from a variable; an object's is refused."""
    filled = {n: _with_secrets(v) for n, v in settings if secrets.NOTE in _texts(v)}
    settings = settings.model_copy(update=filled) if filled else settings
    secrets.remember_secrets(dict(settings))  # also where they came pickled, from another process
    for name, value in settings:
        for note in filter(NOTE.fullmatch, _texts(value)):
            raise InputError(
                f"the run was given {note} in {name}, and does not store it; hand it over "
                f"again in Python, as in resume(run_dir, {name}=...) or load_agent"
            )
    return settings


def _with_secrets(value: Any, name: str = "") -> Any:
    if type(value) is dict:
        return {key: _with_secrets(item, key) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_with_secrets, value))
    if not (isinstance(value, str) and value == secrets.NOTE):
        return value
    if (variable := secrets.variable_for(name)) not in os.environ:
        raise InputError(
            f"{name} is named like a secret, so it was not stored; give it again, or set the "
            f"environment variable {variable}"
        )
    return os.environ[variable]


def _stored(value: Any, by_name: bool) -> Any:
    """Only what reads back as an equal value of the same type. A namedtuple would not."""
    if type(value) in (dict, OrderedDict):
        return {_stored(k, by_name): _stored(v, False) for k, v in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(_stored(v, by_name) for v in value)
    if isinstance(value, np.generic):
        return _stored(value.item(), False)
    if type(value) in _PLAIN or isinstance(value, PurePath | Spelled):
        return value
    name = getattr(value, "__qualname__", None)
    if by_name and name and name.isidentifier() and not is_shadowed(value):  # no local, no lambda
        return f"{value.__module__}:{name}"
    label = getattr(getattr(value, "spec", None), "id", None) or getattr(value, "__name__", None)
    return f"<{str(label or type(getattr(value, 'unwrapped', value)).__name__).strip('<>')} object>"


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict | list | tuple | set):
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        return [text for part in parts for text in _texts(part)]
    return [value] if isinstance(value, str) else []
