"""Tells this package's methods from users' overrides, so that a shortcut never bypasses one."""

from types import FunctionType, MethodType
from typing import Any

LIBRARIES = "parl_dqn", "gymnasium", "ale_py", "minatar", "paddle"
# With those whose decorators they use.
_TRACED_LIBRARIES = "parl_dqn", "paddle", "numpy", "contextlib", "decorator"


def is_builtin(method: Any, owner: Any = None) -> bool:
    """With `owner`, a method that is borrowed from another object does not count."""
    try:  # by its globals, which a wrapper does not copy as it does `__module__`
        ours = method.__func__.__globals__["__name__"].startswith("parl_dqn.")
    except (AttributeError, KeyError):
        return False
    return ours and (owner is None or method.__self__ is owner)


def is_unpatched(function: Any) -> bool:
    """Whether it is a library's own, with no user's wrapper around it or code inside it."""
    function = function.__func__ if type(function) is MethodType else function
    if type(function) is FunctionType:
        module = function.__globals__.get("__name__", "")
    else:
        module = type(function).__module__
    if module.partition(".")[0] not in (*_TRACED_LIBRARIES, "builtins", "abc"):
        return False
    return not hasattr(function, "__wrapped__") or is_unpatched(function.__wrapped__)
