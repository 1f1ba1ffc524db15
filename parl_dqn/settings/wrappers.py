"""The setting `wrappers`, in each of the ways that it may be written."""

import shlex
from collections.abc import Mapping
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn.env.recipe import wrapper_parts
from parl_dqn.settings.yaml_text import key_and_value

_FORM = "wrappers takes names, each with its arguments: TimeLimit max_episode_steps=100 my:Wrapper"


def wrapper_entries(value: Any) -> tuple[Any, ...]:
    """Each is a name or a class, alone or as the one key of a dict that has its arguments."""
    if isinstance(value, str):
        value = _split(value)
    elif isinstance(value, Mapping):
        value = [{kind: arguments} for kind, arguments in value.items()]
    entries: list[tuple[Any, dict[str, Any]]] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, Mapping) and len(item) == 1:
            (item,) = item.items()
        if isinstance(item, str) and item.partition("=")[0].isidentifier() and "=" in item:
            if not entries:
                raise InputError(_FORM)
            entries[-1][1].update([key_and_value("wrappers", item)])
        elif isinstance(item, str) and "=" in item:  # a name and its arguments, on one line
            entries += map(wrapper_parts, wrapper_entries(_words(item)))
        else:
            kind, arguments = (
                item if isinstance(item, list | tuple) and len(item) == 2 else (item, {})
            )
            if not (isinstance(kind, str) or callable(kind)) or not isinstance(
                arguments, Mapping | None
            ):
                raise InputError(_FORM)
            entries.append((kind, dict(arguments or {})))
    return tuple({kind: arguments} if arguments else kind for kind, arguments in entries)


def _words(text: str) -> list[str]:
    if len(words := _split(text)) < 2:
        raise InputError(_FORM)
    return words


def _split(text: str) -> list[str]:
    """As a shell does, except that a backslash is part of a path."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    return [*lexer]
