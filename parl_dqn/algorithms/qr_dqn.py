"""Quantile regression DQN (Dabney et al., 2018a)."""

from typing import Any

import numpy as np
import paddle

from parl_dqn._common.errors import number_in
from parl_dqn.algorithms.batch import Batch
from parl_dqn.algorithms.checks import returned_samples, with_atoms
from parl_dqn.algorithms.distributional import Distributional, next_atoms
from parl_dqn.algorithms.ops import pick
from parl_dqn.models.heads import midpoints


class QRDQN(Distributional):
    """Learns `atoms` quantiles of the return. Other arguments are `DQN`'s.

    Unlike the paper, it has 32 quantiles and not 200, the Huber loss is divided by kappa as in IQN,
    Adam keeps its usual epsilon, and there is a replay priority: the |TD error| of the means.

    Args:
        model: It gives quantiles, [B, A, atoms].
        kappa: Errors below this are squared; 0 turns that off.
    """

    atoms = 32
    saved_attributes = (*Distributional.saved_attributes, "kappa")

    def __init__(
        self, model: paddle.nn.Layer, *args: Any, kappa: float = 1.0, **options: Any
    ) -> None:
        self.kappa = number_in("kappa", kappa, 0)
        super().__init__(model, *args, **options)

    def fractions(self, atoms: int) -> np.ndarray:
        """Which quantile each of the online network's outputs stands for, [atoms]."""
        return midpoints(atoms)

    def q_values(self, out: paddle.Tensor) -> paddle.Tensor:
        return with_atoms(self, out).mean(axis=-1)

    def td_target(self, batch: Batch) -> paddle.Tensor:
        return batch.reward.unsqueeze(1) + batch.discount.unsqueeze(1) * next_atoms(self, batch)

    def td_loss(
        self, out: paddle.Tensor, batch: Batch, target: paddle.Tensor
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        quantiles, target = pick(out, batch.action), returned_samples(target, len(batch))
        error = target.unsqueeze(2) - quantiles.unsqueeze(1)  # [B, sample, quantile]
        fractions = paddle.to_tensor(self.fractions(out.shape[2]), "float32")
        tilt = paddle.where(error < 0, 1 - fractions, fractions)
        if self.kappa:  # Huber's loss is slope * (error - slope / 2)
            slope = error.detach().clip(-self.kappa, self.kappa)
            losses = (tilt * slope) * (error - 0.5 * slope)
        else:
            losses = tilt * error.abs()
        loss = losses.sum(axis=[1, 2]) / (target.shape[1] * (self.kappa or 1))
        return loss, (target.mean(axis=1) - quantiles.mean(axis=1)).abs()
