"""Finding a user's own class by name, and giving it the settings that it takes."""

import inspect
from collections.abc import Mapping
from typing import Any

from parl_dqn._common.arguments import like, parameters_of
from parl_dqn._common.errors import InputError, suggestion
from parl_dqn._common.importing import find_named

_MUST_HAVE = {"algo": "learn", "model": "forward", "replay": "prioritized", "exploration": "choose"}


def find_class(setting: str, value: str | type) -> type:
    """From `module:Class` or `file.py:Class`. Importing the module runs it."""
    if isinstance(value, type):
        return value
    found, name = find_named(setting, value), value.rpartition(":")[2]
    if not isinstance(found, type):
        raise InputError(f"{setting}: {name} is not a class")
    if not hasattr(found, _MUST_HAVE[setting]):
        raise InputError(f"{setting}: {name} cannot serve, as it has no `{_MUST_HAVE[setting]}`")
    return found


def construct(
    kind: type, args: tuple[Any, ...], offered: Mapping[str, Any], own: Mapping[str, Any]
) -> Any:
    """Builds `kind` with those `offered` keywords that it takes, and all of its `own`.

    An own setting may also be a class attribute, which the instance then gets a value of.
    """
    names = parameters_of(kind)
    keywords = {name: value for name, value in offered.items() if name in names}
    attributes = {}
    for name, value in own.items():
        if name in names:
            keywords[name] = like(names[name].default, name, value, names[name].annotation)
        elif hasattr(kind, name) and not callable(getattr(kind, name)):
            attributes[name] = like(getattr(kind, name), name, value)
        else:
            known = [*names, *(n for n in dir(kind) if not callable(getattr(kind, n)))]
            raise InputError(f"{kind.__name__} has no setting {name}{suggestion(name, known)}")
    try:
        inspect.signature(kind.__init__).bind(None, *args, **keywords)  # type: ignore[misc]
    except TypeError as error:
        raise InputError(f"cannot build {kind.__name__}: {error}") from None
    part = kind(*args, **keywords)
    for name, value in attributes.items():
        setattr(part, name, value)
    return part
