"""Finding a user's own class by name, and giving it the settings that it takes."""

import inspect
from collections.abc import Mapping
from typing import Any

from parl_dqn._common.errors import InputError, suggestion
from parl_dqn._common.importing import find_named
from parl_dqn.settings.yaml_text import parse_yaml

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
    names = keywords_of(kind)
    keywords = {name: value for name, value in offered.items() if name in names}
    attributes = {}
    for name, value in own.items():
        if name in names:
            keywords[name] = like(names[name], name, value)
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


def like(default: Any, name: str, value: Any) -> Any:
    """A number or a truth value that was put in quotes is still one, if the default is."""
    if not (isinstance(value, str) and isinstance(default, int | float)):
        return value
    parsed = parse_yaml(value, name)
    return parsed if isinstance(parsed, int | float) else value


def keywords_of(kind: type) -> dict[str, Any]:
    """The constructor's names and defaults, and its base's as long as **kwargs are passed on."""
    names: dict[str, Any] = {}
    for base in kind.__mro__[:-1]:
        if "__init__" in vars(base):
            parameters = inspect.signature(vars(base)["__init__"]).parameters.values()
            for p in parameters:
                if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL) and p.name != "self":
                    names.setdefault(p.name, p.default)
            if all(p.kind is not p.VAR_KEYWORD for p in parameters):
                break
    return names
