"""A checked batch of transitions, as the hooks see it."""

from functools import cached_property
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.arrays import all_below, require_finite
from parl_dqn._common.errors import InputError
from parl_dqn.memory.record import COLUMNS, Rows
from parl_dqn.models.inputs import to_model_input

_IN_DISCOUNT = "terminal", "steps", "opponent_next"
_NOT_FOR_HOOKS = (*_IN_DISCOUNT, "state", "next", "previous")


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

    def __init__(self, rows: Rows, model: paddle.nn.Layer) -> None:
        self.rows, self.model, self.size = rows, model, len(rows["action"])

    def set_action_count(self, count: int) -> None:
        action, mask, self._mask_shape = (
            self.rows["action"],
            self.rows.get("next_mask"),
            (self.size, count),
        )
        if not all_below(action, count):
            raise InputError(
                f"actions must be from 0 to {count - 1}, "
                f"but the batch has {action.min()} to {action.max()}"
            )
        if mask is not None and tuple(mask.shape) != self._mask_shape:
            raise InputError(
                f"next_mask has shape {list(mask.shape)}, not {list(self._mask_shape)}"
            )

    def __len__(self) -> int:
        return self.size

    def __getattr__(self, name: str) -> paddle.Tensor:
        """Any other column that memory/record.py declares."""
        if name not in COLUMNS or name in _NOT_FOR_HOOKS or not COLUMNS[name].stored:
            raise AttributeError(f"a Batch has no {name}")
        return self.column(name)

    def column(self, name: str) -> paddle.Tensor:
        if name in self.rows:
            return paddle.to_tensor(self.rows[name])
        return paddle.to_tensor(np.full(self.size, COLUMNS[name].default, COLUMNS[name].dtype))

    @cached_property
    def obs(self) -> paddle.Tensor:
        return to_model_input(self.model, self.rows["obs"])

    @cached_property
    def next_obs(self) -> paddle.Tensor:
        return to_model_input(self.model, self.rows["next_obs"])

    @cached_property
    def action(self) -> paddle.Tensor:
        return paddle.to_tensor(self.rows["action"]).astype("int64")

    @cached_property
    def reward(self) -> paddle.Tensor:
        return paddle.to_tensor(self.rows["reward"])

    @cached_property
    def discount(self) -> paddle.Tensor:
        """Rows have none where `reward` is the whole target, as PQN's λ-returns are."""
        given = self.rows.get("discount")
        return paddle.zeros_like(self.reward) if given is None else paddle.to_tensor(given)

    @cached_property
    def next_mask(self) -> paddle.Tensor:
        mask = self.rows.get("next_mask")
        return paddle.to_tensor(np.ones(self._mask_shape, bool) if mask is None else mask)


def for_hooks(rows: Rows) -> Rows:
    """Turns a window's rows, in place, into those of a `Batch`."""
    for name in _IN_DISCOUNT:
        rows.pop(name, None)
    if (mask := rows.get("next_mask")) is not None and mask.ndim == 2:
        # A final state may allow nothing; its value must still be finite.
        rows["next_mask"] = mask | ~mask.any(axis=1, keepdims=True)
    return rows


def checked_rows(
    obs: Any,
    action: Any,
    reward: Any,
    next_obs: Any,
    terminal: Any,
    optional: dict[str, Any],
    gamma: float,
    branches: tuple[int, ...] | None,
) -> Rows:
    """What `learn` was given, as finite arrays of one length with per-sample fields as [B]."""
    given = {name: value for name, value in optional.items() if value is not None}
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
    steps = _steps(given.pop("steps", 1), size)
    terminal = _column("terminal", terminal, size, np.float32)
    if terminal.min() < 0 or terminal.max() > 1:
        raise InputError("terminal must be 0 or 1")
    weight = _weights(given.pop("weight", None), size)
    if branches is None and action.dtype == np.int32:
        action = _column("action", action, size, np.int32)
    elif branches is None:
        action = _column("action", action, size, np.int64).clip(-1, 2**31 - 1)
    elif action.shape != (size, len(branches)) or not ((action >= 0) & (action < branches)).all():
        raise InputError(f"action must be [{size}, {len(branches)}], and below {branches}")
    discount = np.multiply(float(gamma) ** steps, 1 - terminal, dtype=float).astype(np.float32)
    if "opponent_next" in given:  # what is good for the other player is bad for this one
        discount[_column("opponent_next", given.pop("opponent_next"), size, bool)] *= -1
    rows = {"obs": obs, "action": action.astype(COLUMNS["action"].dtype, copy=False)}
    rows |= {"reward": _column("reward", reward, size, np.float32), "next_obs": next_obs}
    rows["discount"] = discount
    for name, value in given.items():
        if name not in COLUMNS or name in _NOT_FOR_HOOKS:
            raise TypeError(f"learn() got an unexpected keyword argument {name!r}")
        rows[name] = _array(name, value).astype(COLUMNS[name].dtype)
    return for_hooks(rows | {"weight": weight})


def _steps(given: Any, size: int) -> Any:
    if type(given) is int and given == 1:  # as in all of PARL's programs
        return 1
    steps = _array("steps", given)
    steps = _column("steps", steps if steps.ndim else np.full(size, steps), size, np.float32)
    if not steps.min() >= 1:
        raise InputError(f"steps must be at least 1, not {steps.min()}")
    return steps.astype(float)


def _weights(given: Any, size: int) -> np.ndarray:
    if given is None:
        return np.ones(size, np.float32)
    if (weight := _column("weight", given, size, np.float32)).min() < 0:
        raise InputError(f"weight must not be negative, but one is {weight.min()}")
    return weight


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
