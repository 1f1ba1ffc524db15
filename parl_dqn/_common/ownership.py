"""Tells this package's methods from users' overrides, so that a shortcut never bypasses one."""

from typing import Any

LIBRARIES = "parl_dqn", "gymnasium", "ale_py", "minatar", "paddle"


def is_own(method: Any, owner: Any = None) -> bool:
    """With `owner`, a method that is borrowed from another object does not count."""
    try:  # by its globals, which a wrapper does not copy as it does `__module__`
        ours = method.__func__.__globals__["__name__"].startswith("parl_dqn.")
    except (AttributeError, KeyError):
        return False
    return ours and (owner is None or method.__self__ is owner)


def is_library_code(part: Any) -> bool:
    """Whether an object's class is ours or a known library's, and none of its methods replaced."""
    kind = type(part)
    replaced = any(callable(getattr(kind, name, None)) for name in getattr(part, "__dict__", ()))
    return not replaced and kind.__module__.partition(".")[0] in LIBRARIES
