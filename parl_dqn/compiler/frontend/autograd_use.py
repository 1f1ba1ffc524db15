"""Finding out whether code that cannot be traced calls Paddle's autograd by itself."""

import inspect
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

_AUTOGRAD = {"grad", "backward", "jacobian", "hessian", "vjp", "jvp"}
_LIBRARIES = "paddle", "parl_dqn", "numpy"


def takes_gradients(owner: Any, methods: Iterable[str]) -> str:
    """Which of those methods, or of the functions that they name, does; or ""."""
    waiting, seen = [inspect.getattr_static(owner, name, None) for name in methods], set()
    while waiting:
        function = waiting.pop()
        function = getattr(function, "__func__", None) or getattr(function, "func", function)
        if not isinstance(function, FunctionType) or function in seen:
            continue
        seen.add(function)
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
