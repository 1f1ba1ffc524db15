"""Matching a call of one of Paddle's functions to the function in ops/ that stands for it."""

import functools
import inspect
import operator
from inspect import Parameter
from typing import Any

import paddle

from parl_dqn.compiler.graph import FUNCTIONS, Unsupported

# PyTorch's names, which some of Paddle's functions take in C++, out of a trace's sight.
_ALIASES = {"dim": "axis", "dims": "axis", "input": "x", "other": "y"}


def modelled(name: str, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments for ours, with this release's defaults. Any that ours lacks must be unset."""
    theirs, ours = _signatures(name)
    kwargs = {
        key if key in theirs.parameters else _ALIASES.get(key, key): x for key, x in kwargs.items()
    }
    call = theirs.bind(*args, **kwargs)
    call.apply_defaults()
    required, options = [], {}
    for key, value in call.arguments.items():
        default = theirs.parameters[key].default
        if default is Parameter.empty:  # by position, since releases rename these
            required.append(value)
        elif key in ours.parameters:
            options[key] = value
        elif not (_is_same(value, default) or (key == "name" and type(value) is str)):
            raise Unsupported(f"its argument {key} has no compiled form")
    return tuple(required), options


def _is_same(value: Any, default: Any) -> bool:
    return type(value) is type(default) and value == default


@functools.cache
def _signatures(name: str) -> tuple[inspect.Signature, inspect.Signature]:
    """Paddle's and ours."""
    ours = inspect.signature(FUNCTIONS[name])
    try:
        return inspect.signature(operator.attrgetter(name)(paddle)), ours
    except (AttributeError, ValueError):  # written in C++, which may give it no signature
        label = Parameter("name", Parameter.POSITIONAL_OR_KEYWORD, default=None)
        return ours.replace(parameters=[*ours.parameters.values(), label]), ours
