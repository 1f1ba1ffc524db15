"""An optimizer's step that refuses what is not finite."""

import math
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.errors import Diverged, InputError
from parl_dqn._paddle.private import parameters_of, refresh_rate


def checked_step(
    optimizer: Any, max_norm: float | None, loss: paddle.Tensor, priorities: paddle.Tensor
) -> tuple[float, np.ndarray]:
    """Clips the gradients, steps, and clears them. Returns the loss and the priorities."""
    try:
        parts = loss, gradient_norm(optimizer), priorities
        # One read for the three, since each read waits for a GPU.
        numbers = paddle.concat([x.detach().astype("float32").reshape([-1]) for x in parts]).numpy()
        result = finite_loss(numbers[0], numbers[2:])
        clip_gradients(optimizer, float(numbers[1]), max_norm)
        refresh_rate(optimizer)
        optimizer.step()
    finally:
        optimizer.clear_grad(set_to_zero=False)
    return result


def finite_loss(loss: Any, priorities: Any) -> tuple[float, np.ndarray]:
    value, priority = loss.item(), np.asarray(priorities)
    if not math.isfinite(value):
        raise Diverged(
            f"the loss is {value}, so no update was made; a hook gave a NaN or an infinite value, "
            "or training diverged (try a lower lr, loss='huber' or max_grad_norm)"
        )
    if not np.isfinite(priority).all():
        raise Diverged("the priority from td_loss holds a NaN or an infinite value")
    return value, priority


@paddle.no_grad()
def gradient_norm(optimizer: paddle.optimizer.Optimizer) -> paddle.Tensor:
    gradients = _gradients(optimizer)
    if not gradients:
        raise InputError("the optimizer holds none of the parameters that the loss depends on")
    if any(gradient.is_selected_rows() for gradient in gradients):
        raise InputError(
            "a sparse gradient cannot be clipped; leave sparse=True out of the Embedding"
        )
    return paddle.add_n([gradient.square().sum() for gradient in gradients]).sqrt()


@paddle.no_grad()
def clip_gradients(
    optimizer: paddle.optimizer.Optimizer, norm: float, max_norm: float | None
) -> None:
    """Brings their joint `norm` down to `max_norm`, and refuses any that are not finite."""
    if not math.isfinite(norm):
        raise Diverged("the gradient is NaN or infinite, so no update was made")
    if max_norm is not None and norm > max_norm:
        for gradient in _gradients(optimizer):
            gradient.scale_(max_norm / norm)


def _gradients(optimizer: paddle.optimizer.Optimizer) -> list[paddle.Tensor]:
    return [grad for weight in parameters_of(optimizer) if (grad := weight.grad) is not None]
