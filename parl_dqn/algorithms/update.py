"""One update in Paddle: the definition that the fused backend is held to."""

import math
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.arrays import require_finite
from parl_dqn._common.errors import InputError
from parl_dqn.algorithms.batch import Arrays, Batch
from parl_dqn.algorithms.checks import returned, returned_pair, returned_target
from parl_dqn.core.paddle_private import parameters_of
from parl_dqn.models.inputs import evaluating, require_batch_for, to_model_input


@paddle.enable_grad()
def paddle_update(alg: Any, arrays: Arrays) -> tuple[float, np.ndarray]:
    require_batch_for(alg.model, arrays.obs.shape)
    out = alg.model(to_model_input(alg.model, arrays.obs))
    batch = Batch(arrays, alg.model, count_actions(alg, out))
    with evaluating(alg.model):
        target = target_of(alg, batch)
    loss, priority = loss_of(alg, out, batch, target, arrays.weight)

    alg.optimizer.clear_grad(set_to_zero=False)
    loss.backward()
    gradients = [p.grad for p in parameters_of(alg.optimizer) if p.grad is not None]
    if not gradients:
        raise InputError("the optimizer holds none of the parameters that the loss depends on")
    norm = paddle.add_n([gradient.square().sum() for gradient in gradients]).sqrt().item()
    if (scale := clip_scale(norm, alg.max_grad_norm)) < 1:
        with paddle.no_grad():
            for gradient in gradients:
                gradient.scale_(scale)
    alg.optimizer.step()
    alg.optimizer.clear_grad(set_to_zero=False)
    return loss.item(), priority


@paddle.enable_grad()  # the loss is checked as in an update
def paddle_priorities(alg: Any, arrays: Arrays) -> np.ndarray:
    with evaluating(alg.model):
        out = alg.model(to_model_input(alg.model, arrays.obs))
        batch = Batch(arrays, alg.model, count_actions(alg, out))
        return loss_of(alg, out, batch, target_of(alg, batch), arrays.weight)[1]


def count_actions(alg: Any, out: paddle.Tensor) -> int:
    with paddle.no_grad():
        return returned("q_values", alg.q_values(out), out.shape[0], None).shape[1]


def target_of(alg: Any, batch: Batch) -> paddle.Tensor:
    with paddle.no_grad():
        return returned_target(alg.td_target(batch), len(batch))


def loss_of(
    alg: Any, out: paddle.Tensor, batch: Batch, target: paddle.Tensor, weight: np.ndarray
) -> tuple[paddle.Tensor, np.ndarray]:
    losses, priorities = returned_pair(alg.td_loss(out, batch, target), len(batch))
    loss = (losses * paddle.to_tensor(weight).astype(losses.dtype)).mean()
    require_finite_loss(loss.item())
    priority = priorities.numpy()
    require_finite("the priority from td_loss", priority)
    return loss, priority


def require_finite_loss(loss: float) -> None:
    if not math.isfinite(loss):
        raise InputError(
            f"the loss is {loss}, so no update was made; a hook gave a NaN or an infinite value, "
            "or training diverged (try a lower lr, loss='huber' or max_grad_norm)"
        )


def clip_scale(norm: float, max_norm: float | None) -> float:
    """The factor that brings the gradients' joint norm down to `max_norm`."""
    if not math.isfinite(norm):
        raise InputError("the gradient is NaN or infinite, so no update was made")
    return 1.0 if max_norm is None or norm <= max_norm else max_norm / norm
