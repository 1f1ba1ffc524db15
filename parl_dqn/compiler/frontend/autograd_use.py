"""Finding out whether code that cannot be traced calls Paddle's autograd by itself."""

import inspect
from collections.abc import Iterable, Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import paddle

_AUTOGRAD = {"grad", "backward", "jacobian", "hessian", "vjp", "jvp"}
_METHODS = MethodType, staticmethod, classmethod
_LIBRARIES = "paddle", "parl_dqn", "numpy"


def takes_gradients(owner: Any, methods: Iterable[str]) -> str:
    """Which of those methods, or of the functions that they name, does; or ""."""
    waiting = [inspect.getattr_static(owner, name, None) for name in methods]
    seen: dict[int, Any] = {}
    while waiting:
        function = waiting.pop()
        function = function.func if isinstance(function, partial) else function
        function = function.__func__ if isinstance(function, _METHODS) else function
        if id(function) in seen:
            continue
        seen[id(function)] = function
        if not isinstance(function, FunctionType):
            kind = function if isinstance(function, type) else type(function)
            if isinstance(function, paddle.nn.Layer):
                waiting += function.sublayers()
            waiting += [
                inspect.getattr_static(kind, name, None) for name in ("__call__", "forward")
            ]
            continue
        names = set(_names(function.__code__))
        waiting += _closure(function)
        if function.__globals__.get("__name__", "").partition(".")[0] in _LIBRARIES:
            continue
        if names & _AUTOGRAD:
            return f"{function.__name__} takes gradients by itself"
        places = [owner, *type(owner).__mro__, *vars(owner).values()]
        places += [function.__globals__.get(name) for name in names]
        waiting += places
        waiting += [inspect.getattr_static(at, name, None) for at in places for name in names]
    return ""


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _closure(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not yet set
            continue
