"""Saving the plain attributes of a part that a user wrote, so that it resumes with no more code."""

from typing import Any

import numpy as np


def plain_attributes(part: Any) -> dict[str, Any]:
    """The attributes that are numbers or arrays of numbers."""
    return {
        name: value
        for name, value in vars(part).items()
        if isinstance(value, bool | int | float)
        or (isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf")
    }


def load_plain_attributes(part: Any, state: dict[str, Any]) -> None:
    for name, value in state.items():
        if isinstance(value, np.ndarray):
            value = np.array(value)
        setattr(part, name, value)
