"""The update of `update.py` with the networks fused. Overridden hooks still run, in Paddle."""

from typing import Any

import numpy as np
import paddle

from parl_dqn._common.stock import is_own_stock
from parl_dqn.algorithms.batch import Arrays, Batch
from parl_dqn.algorithms.twins import plain_loss, plain_q, twin_of
from parl_dqn.algorithms.update import (
    clip_scale,
    count_actions,
    loss_of,
    require_finite_loss,
    target_of,
)
from parl_dqn.fused.engine import Engine
from parl_dqn.fused.passes import Pass


def fused_update(alg: Any, engine: Engine, arrays: Arrays) -> tuple[float, np.ndarray]:
    training = engine.online.training_pass(arrays.obs)
    loss, priority, by_paddle = fused_loss(alg, engine, training, arrays)
    training.backward()
    if by_paddle:
        engine.online.add_paddle_gradients()
    engine.adam.step(clip_scale(engine.adam.gradient_norm(), alg.max_grad_norm))
    return loss, priority


def fused_loss(
    alg: Any, engine: Engine, training: Pass, arrays: Arrays
) -> tuple[float, np.ndarray, bool]:
    """The loss, the priorities, and whether Paddle computed them. It fills `out_gradient`."""
    out = training.forward(arrays.obs)
    q_of = twin_of(alg, alg.q_values)
    if q_of is plain_q:
        plain_q(alg, out)
    action_count = out.shape[1] if q_of else count_actions(alg, paddle.to_tensor(out))
    batch = Batch(arrays, alg.model, action_count)  # also checks what the kernels index by

    target_twin = twin_of(alg, alg.td_target)
    if q_of and target_twin and is_own_stock(alg, alg.next_action):
        target = target_twin(alg, engine, arrays, q_of)
    else:
        with engine.serve_hooks():
            target = target_of(alg, batch)

    loss_twin = twin_of(alg, alg.td_loss)
    # Only the plain loss reads q_values; the others read `out`, by action.
    fits = q_of is plain_q if loss_twin is plain_loss else action_count == out.shape[1]
    if loss_twin and fits:
        if isinstance(target, paddle.Tensor):
            target = np.ascontiguousarray(target.numpy(), np.float32)
        priority = np.empty(len(out), np.float32)
        loss = loss_twin(alg, out, arrays, target, training.out_gradient, priority)
        require_finite_loss(loss)
        return loss, priority, False

    leaf = paddle.to_tensor(out, stop_gradient=False)
    if not isinstance(target, paddle.Tensor):
        target = paddle.to_tensor(target)
    alg.optimizer.clear_grad(set_to_zero=False)
    with paddle.enable_grad(), engine.serve_hooks():
        mean_loss, priority = loss_of(alg, leaf, batch, target, arrays.weight)
        mean_loss.backward()
    training.out_gradient[...] = 0 if leaf.grad is None else leaf.grad.numpy()
    return mean_loss.item(), priority, True
