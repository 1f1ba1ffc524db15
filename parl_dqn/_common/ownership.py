"""Tells this package's methods from users' overrides, so that a shortcut never bypasses one."""

import functools
import inspect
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
    ours = ours and stands_in_for(method.__func__) is None
    return ours and (owner is None or method.__self__ is owner)


def in_place_of(function: Any, wrapper: Any) -> Any:
    """Makes a wrapper of ours look like the user's function that it calls, and count as that."""
    functools.update_wrapper(wrapper, function)
    wrapper.__signature__, wrapper.parl_dqn_pair = inspect.signature(function), (wrapper, function)
    return wrapper


def stands_in_for(wrapper: Any) -> Any:
    """The user's function, or None. Another wrapper around ours has copied the pair."""
    ours, function = getattr(wrapper, "__dict__", {}).get("parl_dqn_pair", (None, None))
    return function if ours is wrapper else None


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
