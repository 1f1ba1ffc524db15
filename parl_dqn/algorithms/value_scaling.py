"""Keeping a network's outputs near 1, however large its values are or become."""

import math
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.arrays import require_like
from parl_dqn.algorithms.batch import Batch
from parl_dqn.algorithms.ops import best_legal, pick
from parl_dqn.core.algorithm import models_of
from parl_dqn.core.model import evaluating
from parl_dqn.memory.record import Rows
from parl_dqn.models.recurrent import head_of
from parl_dqn.models.values import ValueOutput, rescale

_UPDATES_BETWEEN = 200
_NEW_SHARE = 0.2  # of a batch, in the running moments
_LEAST_SCALE = 0.1  # in rewards


class ValueScaling:
    """It follows the targets of a model that has a `ValueOutput`, and weighs its horizons."""

    def __init__(self, output: ValueOutput, gamma: float) -> None:
        horizons, self._scales, count = output.horizons, output.scales, len(output.horizons) or 1
        self.horizons, self.learns_all, self.countdown = horizons, False, 0
        self.powers = paddle.ones([count])
        self.shares = paddle.full([count], 1 / count)  # of each horizon in the loss
        # The targets' mean and variance, the squared error, and the size of a reward.
        self._moments = np.zeros((4, count))
        self.set_gamma(gamma)

    def set_gamma(self, gamma: float) -> None:
        """The one that a batch's `discount` is made with."""
        if self.horizons and 0 < gamma < 1:
            self.powers.set_value((np.log(self.horizons) / math.log(gamma)).astype(np.float32))

    def follow(self, alg: Any, seen: np.ndarray, rewards: np.ndarray) -> None:
        """`seen` has each sample's target and error."""
        self.countdown, old = _UPDATES_BETWEEN, self._moments
        if not len(seen):
            return
        targets, errors = seen.astype(float).reshape(len(seen), 2, -1).swapaxes(0, 1)
        size = np.abs(rewards[rewards != 0]).mean() if rewards.any() else old[3, 0]
        new = np.empty_like(old)
        new[0], new[1], new[2], new[3] = targets.mean(0), targets.var(0), (errors**2).mean(0), size
        if not (size and np.isfinite(new).all()):  # until a reward has come, no size is known
            return
        old += (_NEW_SHARE if old[3, 0] else 1) * (new - old)
        for head in _heads(alg) if self._scales else ():
            rescale(head, old[0], self._scale())
        self._weigh()

    def _scale(self) -> np.ndarray:
        return np.maximum(np.sqrt(self._moments[1]), _LEAST_SCALE * self._moments[3])

    def _weigh(self) -> None:
        """So that each horizon pulls equally hard at the layers that they share."""
        _, _, squared_error, size = self._moments
        pulls = (self._scale() if self._scales else 1) * np.sqrt(squared_error + (0.01 * size) ** 2)
        weights = 1 / pulls if size.all() else np.ones(len(size))
        self.shares.set_value((weights / weights.sum()).astype(np.float32))

    def multiply(self, alg: Any, factor: float) -> None:
        """The rewards have been given another unit."""
        self._moments *= factor ** np.array([[1], [2], [2], [1]])
        self._weigh()
        for head in _heads(alg):
            head.value_output.multiply(factor)

    def state_dict(self) -> dict[str, Any]:
        moments = self._moments.copy()
        return {"learns all": self.learns_all, "countdown": self.countdown, "moments": moments}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        require_like("its values' moments", state["moments"], self._moments.shape, np.dtype(float))
        self._moments[...] = state["moments"]
        self._weigh()
        self.learns_all, self.countdown = bool(state["learns all"]), int(state["countdown"])


def targets_and_errors(alg: Any, rows: Rows) -> paddle.Tensor:
    """Those of plain DQN, [B, 2] or [B, 2, K]. A user's hooks must run only once for an update."""
    with paddle.no_grad(), evaluating(alg.model):
        return paddle.stack(list(alg.samples_of(rows).run(_plain_errors)), axis=1)


def _plain_errors(alg: Any, batch: Batch, out: paddle.Tensor) -> tuple[paddle.Tensor, ...]:
    next_q = alg.target_model(batch.next_obs)
    target = batch.reward + batch.discount * pick(next_q, best_legal(next_q, batch.next_mask))
    return target, pick(out, batch.action) - target


def _heads(alg: Any) -> list[Any]:
    """Of every copy of the model, since a user's code may mix their weights."""
    models = {id(model): model for model in models_of(alg).values()}
    heads = [head for model in models.values() if (head := head_of(model))]
    return [head for head in heads if head.value_output.horizons == alg.value_scaling.horizons]
