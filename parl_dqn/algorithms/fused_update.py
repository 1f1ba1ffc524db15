"""The update of `update.py` with the networks fused. Overridden hooks still run, in Paddle."""

from typing import TYPE_CHECKING

import numpy as np
import paddle

from parl_dqn._common.errors import one_of
from parl_dqn._common.stock import is_own_stock
from parl_dqn.algorithms.batch import Arrays, Batch
from parl_dqn.algorithms.checks import returned
from parl_dqn.algorithms.ops import LOSSES
from parl_dqn.algorithms.update import (
    clip_scale,
    count_actions,
    loss_of,
    require_finite_loss,
    target_of,
)
from parl_dqn.fused import td_kernels
from parl_dqn.fused.engine import Engine

if TYPE_CHECKING:
    from parl_dqn.algorithms.dqn import DQN

_NO_MASK = np.zeros((0, 0), bool)


def fused_update(alg: "DQN", engine: Engine, arrays: Arrays) -> tuple[float, np.ndarray]:
    training = engine.online.training_pass(arrays.obs)
    out = training.forward(arrays.obs)
    plain_q = is_own_stock(alg, alg.q_values)
    action_count = out.shape[1] if plain_q else count_actions(alg, paddle.to_tensor(out))
    batch = Batch(arrays, alg.model, action_count)  # also checks what the kernels index by

    if plain_q and is_own_stock(alg, alg.td_target) and is_own_stock(alg, alg.next_action):
        target = _stock_target(alg, engine, arrays)
    else:
        with engine.serve_hooks():
            target = target_of(alg, batch)

    if plain_q and is_own_stock(alg, alg.td_loss):
        if isinstance(target, paddle.Tensor):
            target = returned("td_target", target, len(batch)).numpy().astype(np.float32)
        huber = alg.loss == "huber" or one_of("loss", alg.loss, LOSSES) != "mse"
        priority = np.empty(len(out), np.float32)
        loss = td_kernels.loss(
            out, arrays.action, target, arrays.weight, huber, training.out_gradient, priority
        )
        require_finite_loss(loss)
        training.backward()
    else:
        leaf = paddle.to_tensor(out, stop_gradient=False)
        if not isinstance(target, paddle.Tensor):
            target = paddle.to_tensor(target)
        alg.optimizer.clear_grad(set_to_zero=False)
        with paddle.enable_grad(), engine.serve_hooks():
            mean_loss, priority = loss_of(alg, leaf, batch, target, arrays.weight)
            mean_loss.backward()
        loss = mean_loss.item()
        training.out_gradient[...] = 0 if leaf.grad is None else leaf.grad.numpy()
        training.backward()
        engine.online.add_paddle_gradients()

    engine.adam.step(clip_scale(engine.adam.gradient_norm(), alg.max_grad_norm))
    return loss, priority


def _stock_target(alg: "DQN", engine: Engine, arrays: Arrays) -> np.ndarray:
    next_q = engine.target.forward(arrays.next_obs)
    chooser = engine.online.forward(arrays.next_obs) if alg.double else next_q
    mask = _NO_MASK if arrays.next_mask is None else np.ascontiguousarray(arrays.next_mask)
    target = np.empty(len(next_q), np.float32)
    td_kernels.target(next_q, chooser, mask, arrays.reward, arrays.discount, target)
    return target
