"""Bringing the fields of a transition into the form that is stored, or refusing them."""

from typing import Any

import numpy as np

from parl_dqn._common.arrays import require_finite
from parl_dqn._common.errors import InputError, whole_number


def checked_obs(name: str, obs: Any, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    if type(obs) is not np.ndarray or obs.dtype != dtype:
        obs = as_numbers(name, obs)
        if obs.dtype != dtype:
            # Floats would be cut off, and a uint8 image as floats would no longer be scaled.
            if dtype.kind != "f" or (obs.dtype == np.uint8 and obs.ndim == 3):
                raise InputError(f"{name} is {obs.dtype}, but the memory holds {dtype}")
            obs = obs.astype(dtype)
    if obs.shape != shape:
        if obs.shape or shape != (1,):
            raise InputError(f"{name} has shape {obs.shape}, but the memory's is {shape}")
        obs = obs.reshape(1)
    require_finite(name, obs)
    return obs


def as_numbers(name: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return array
    except ValueError:  # ragged, such as the (obs, info) of a reset
        pass
    raise InputError(f"{name} must be an array of numbers, not {value!r:.80}")


def as_int32(name: str, value: Any, least: int) -> int:
    number = whole_number(name, as_scalar(name, value), least)
    if number >= 2**31:
        raise InputError(f"{name} must be below 2**31, not {number}")
    return number


def as_scalar(name: str, value: Any) -> Any:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be one number, not {value!r}")
    return array.item()


def illegal_actions(mask: Any, stored: np.ndarray | None) -> np.ndarray:
    """The mask's inverse. It must be as wide as those that are `stored`."""
    illegal = np.logical_not(mask)
    if illegal.ndim != 1 or (stored is not None and len(illegal) != stored.shape[1]):
        raise InputError(f"next_mask must have one entry an action, not shape {illegal.shape}")
    return illegal
