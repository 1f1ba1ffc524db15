"""Bringing the fields of transitions into the form that is stored, or refusing them."""

from typing import Any

import numpy as np

from parl_dqn._common.arrays import as_numbers, require_finite
from parl_dqn._common.errors import InputError

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def checked_obs(name: str, obs: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Observations [N, *shape]."""
    if obs.dtype != dtype:
        # Floats would be cut off, and a uint8 image as floats would no longer be scaled.
        if dtype.kind != "f" or (obs.dtype == np.uint8 and len(shape) == 3):
            raise InputError(f"{name} is {obs.dtype}, but the memory holds {dtype}")
        obs = obs.astype(dtype)
    if obs.shape[1:] != shape:
        # As in PARL, a number may stand for a vector of one, and a batch of one for its row.
        if obs.shape[1:] != (1, *shape) and (obs.ndim != 1 or shape != (1,)):
            raise InputError(f"{name} has shape {obs.shape[1:]}, but the memory's is {shape}")
        obs = obs.reshape(len(obs), *shape)
    require_finite(name, obs)
    return obs


def as_column(name: str, value: Any, count: int) -> np.ndarray:
    if (column := as_numbers(name, value)).shape == (count,):
        return column
    if column.size != count or (count > 1 and len(column) != count):
        wanted = "one number" if count == 1 else f"one number for each of {count} transitions"
        raise InputError(f"{name} must be {wanted}, not {value!r:.80}")
    return column.reshape(count)


def whole_numbers(name: str, value: Any, count: int, least: int) -> np.ndarray:
    column = as_column(name, value, count)
    fits = (least <= column) & (column < 2**31) & (column == np.floor(column, dtype=float))
    if column.dtype == bool or not fits.all():
        wrong = column[fits.argmin()].item()
        raise InputError(f"{name} must be a whole number from {least} to 2**31 - 1, not {wrong}")
    return column.astype(np.int64)


def checked_actions(name: str, value: Any, count: int, branches: int = 0) -> np.ndarray:
    """[count], or with branches [count, branches]."""
    if not branches:
        return whole_numbers(name, value, count, 0)
    given = as_numbers(name, value)
    if given.size != count * branches or (count > 1 and len(given) != count):
        raise InputError(f"{name} must have {branches} numbers a transition, not {value!r:.80}")
    return whole_numbers(name, given.ravel() + 0, given.size, 0).reshape(count, branches)


def checked_rewards(rewards: Any, count: int) -> np.ndarray:
    column = as_column("the reward", rewards, count).astype(float)
    if not column @ column <= _LARGEST_FLOAT32:  # quicker than looking at each
        for reward in column.tolist():
            checked_reward(reward)
    return column


def checked_reward(reward: Any) -> float:
    if type(reward) is not float:
        reward = float(as_column("the reward", reward, 1)[0])
    if not abs(reward) <= _LARGEST_FLOAT32:
        raise InputError(f"the reward is {reward}; a NaN or an infinite value cannot be learnt")
    return reward


def checked_masks(masks: Any, count: int, stored: np.ndarray | None) -> np.ndarray:
    """They must be as wide as those that are `stored`."""
    masks = as_numbers("next_mask", masks).astype(bool)
    if masks.ndim != 2 or len(masks) != count:
        raise InputError(f"next_mask must have a row for each transition, not shape {masks.shape}")
    if stored is not None and masks.shape[1] != stored.shape[1]:
        raise InputError(f"next_mask must have {stored.shape[1]} entries, not {masks.shape[1]}")
    return masks
