"""Tells our own methods from users' overrides, so that a shortcut never bypasses an override."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def stock(function: Function) -> Function:
    """Marks a method that has a faster twin, used for as long as nobody overrides the method."""
    # Pointing at itself, the mark is not inherited by a wrapper that copies attributes.
    function.stock = function  # type: ignore[attr-defined]
    return function


def is_stock(method: Any) -> bool:
    function = getattr(method, "__func__", None)
    return function is not None and getattr(function, "stock", None) is function


def is_own_stock(owner: Any, method: Any) -> bool:
    """A stock method that is borrowed from another object works on that one, not on `owner`."""
    return is_stock(method) and method.__self__ is owner


def is_built_in(part: Any) -> bool:
    """Whether a function, or an object with all its methods, is this package's own."""
    replaced = any(
        callable(getattr(type(part), name, None)) for name in getattr(part, "__dict__", ())
    )
    return not replaced and str(getattr(part, "__module__", "")).startswith("parl_dqn.")
