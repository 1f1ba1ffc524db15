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
