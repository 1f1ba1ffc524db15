"""A checked batch of transitions, as the hooks see it."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import paddle

from parl_dqn._common.arrays import all_below, require_finite
from parl_dqn._common.errors import InputError
from parl_dqn.algorithms.batch_kernels import fill_discounts
from parl_dqn.models.inputs import to_model_input


class Arrays(NamedTuple):
    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    discount: Any  # None where `reward` is the whole target, as PQN's λ-returns are
    weight: np.ndarray
    next_mask: np.ndarray | None
    # Only for sequences, as memory/sequences.py describes them:
    state: np.ndarray | None = None
    burn_in: np.ndarray | None = None
    begun: np.ndarray | None = None
    next_rows: np.ndarray | None = None

    def select(self, rows: slice) -> "Arrays":
        return Arrays._make([None if column is None else column[rows] for column in self])

    def shuffled(self, order: np.ndarray) -> "Arrays":
        return Arrays._make([None if column is None else column.take(order, 0) for column in self])


class Batch:
    """The transitions that a hook gets. Each field is a Paddle tensor, made when first asked for.

    Attributes:
        obs: [B, ...], ready for the model.
        action: int64 [B], counted from 0.
        reward: [B], the discounted sum over each transition's steps, times the reward scale.
        next_obs: [B, ...].
        discount: [B], gamma ** steps * (1 - terminal). It is negative where a game's other player
            moves next.
        next_mask: bool [B, A], true where an action is legal.
    """

    def __init__(self, arrays: Arrays, model: paddle.nn.Layer) -> None:
        self.arrays, self.model, self.size = arrays, model, len(arrays.action)

    def set_action_count(self, count: int) -> None:
        arrays, self._mask_shape = self.arrays, (self.size, count)
        self._check_actions(count)
        if arrays.next_mask is not None and tuple(arrays.next_mask.shape) != self._mask_shape:
            raise InputError(
                f"next_mask has shape {list(arrays.next_mask.shape)}, not {list(self._mask_shape)}"
            )

    def _check_actions(self, count: int) -> None:
        if not all_below(action := self.arrays.action, count):
            raise InputError(
                f"actions must be from 0 to {count - 1}, "
                f"but the batch has {action.min()} to {action.max()}"
            )

    def importance_weights(self) -> paddle.Tensor:
        return paddle.to_tensor(self.arrays.weight)

    def __len__(self) -> int:
        return self.size

    @cached_property
    def obs(self) -> paddle.Tensor:
        return to_model_input(self.model, self.arrays.obs)

    @cached_property
    def next_obs(self) -> paddle.Tensor:
        return to_model_input(self.model, self.arrays.next_obs)

    @cached_property
    def action(self) -> paddle.Tensor:
        return paddle.to_tensor(self.arrays.action)

    @cached_property
    def reward(self) -> paddle.Tensor:
        return paddle.to_tensor(self.arrays.reward)

    @cached_property
    def discount(self) -> paddle.Tensor:
        given = self.arrays.discount
        return paddle.zeros_like(self.reward) if given is None else paddle.to_tensor(given)

    @cached_property
    def next_mask(self) -> paddle.Tensor:
        mask = self.arrays.next_mask
        return paddle.to_tensor(np.ones(self._mask_shape, bool) if mask is None else mask)


def checked_arrays(
    obs: Any,
    action: Any,
    reward: Any,
    next_obs: Any,
    terminal: Any,
    weight: Any,
    steps: Any,
    next_mask: Any,
    gamma: float,
    opponent_next: Any = None,
    branches: tuple[int, ...] | None = None,
) -> Arrays:
    """What `learn` was given, as finite arrays of one length with per-sample fields as [B]."""
    obs, next_obs = _array("obs", obs), _array("next_obs", next_obs)
    if obs.ndim < 2 or len(obs) == 0:
        raise InputError(f"obs must be a batch [B, ...] with B above 0, not {list(obs.shape)}")
    if obs.shape != next_obs.shape or (obs.dtype == np.uint8) != (next_obs.dtype == np.uint8):
        raise InputError(
            f"obs is {obs.dtype}{list(obs.shape)}, "
            f"but next_obs is {next_obs.dtype}{list(next_obs.shape)}"
        )
    require_finite("obs", obs)
    require_finite("next_obs", next_obs)
    size = len(obs)

    action = _array("action", action)
    if action.dtype.kind == "f" and (action != np.floor(action)).any():
        raise InputError("actions must be whole numbers")
    steps = _array("steps", steps)
    steps = _column("steps", steps if steps.ndim else np.full(size, steps), size, np.float32)
    if not steps.min() >= 1:
        raise InputError(f"steps must be at least 1, not {steps.min()}")
    terminal = _column("terminal", terminal, size, np.float32)
    if terminal.min() < 0 or terminal.max() > 1:
        raise InputError("terminal must be 0 or 1")
    weight = _column("weight", np.ones(size) if weight is None else weight, size, np.float32)
    if weight.min() < 0:
        raise InputError(f"weight must not be negative, but one is {weight.min()}")
    if branches is None:
        action = _column("action", action, size, np.int64)
    elif action.shape != (size, len(branches)) or not ((action >= 0) & (action < branches)).all():
        raise InputError(f"action must be [{size}, {len(branches)}], and below {branches}")
    if opponent_next is not None:
        opponent_next = _column("opponent_next", opponent_next, size, bool)
    reward = _column("reward", reward, size, np.float32)
    mask = None if next_mask is None else _array("next_mask", next_mask).astype(bool)
    columns = action.astype(np.int64, copy=False), reward, next_obs, terminal, steps, weight, mask
    return trusted_arrays(obs, *columns, gamma, opponent_next)


def trusted_arrays(
    obs: np.ndarray,
    action: np.ndarray,
    reward: np.ndarray,
    next_obs: np.ndarray,
    terminal: np.ndarray,
    steps: np.ndarray,
    weight: np.ndarray,
    next_mask: np.ndarray | None,
    gamma: float,
    opponent_next: np.ndarray | None = None,
) -> Arrays:
    """For columns that are known to be finite and [B], as a memory's own sample is."""
    discount = np.empty(len(action), np.float32)
    fill_discounts(float(gamma), steps, terminal, discount)
    if opponent_next is not None:  # what is good for the other player is bad for this one
        np.negative(discount, discount, where=opponent_next)
    if next_mask is not None and next_mask.ndim == 2:
        # A final state may allow nothing; its value must still be finite.
        next_mask = next_mask | ~next_mask.any(axis=1, keepdims=True)
    return Arrays(obs, action, reward, next_obs, discount, weight, next_mask)


def _array(name: str, value: Any) -> np.ndarray:
    if type(value) is not np.ndarray:
        try:
            value = value.numpy() if isinstance(value, paddle.Tensor) else np.asarray(value)
        except ValueError:
            raise InputError(f"{name} must hold numbers, in rows of one length") from None
    if value.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold numbers, not {value.dtype} values")
    return value


def _column(name: str, value: Any, size: int, dtype: type) -> np.ndarray:
    column: np.ndarray = np.ascontiguousarray(_array(name, value), dtype)
    if column.shape != (size,):
        if column.shape != (size, 1):
            raise InputError(f"{name} has shape {list(column.shape)}, not [{size}] or [{size}, 1]")
        column = column[:, 0]
    require_finite(name, column)
    return column
