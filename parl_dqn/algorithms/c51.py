"""Categorical DQN (Bellemare et al., 2017)."""

import math
from typing import Any

import numpy as np
import paddle
from paddle.nn.functional import log_softmax, softmax

from parl_dqn._common.errors import InputError, number_in
from parl_dqn.algorithms.batch import Batch
from parl_dqn.algorithms.checks import returned, with_atoms
from parl_dqn.algorithms.distributional import Distributional, next_atoms
from parl_dqn.algorithms.ops import pick


class C51(Distributional):
    """Learns the probability of each of `atoms` returns, evenly spaced from `v_min` to `v_max`.

    Unlike the paper, Adam keeps its usual epsilon, and there is a replay priority: the KL
    divergence, as in Rainbow. Other arguments are `DQN`'s.

    Args:
        model: It gives logits, [B, A, atoms].
        v_min: The lowest return that it can tell apart.
        v_max: The highest.
    """

    atoms = 51
    saved_attributes = (*Distributional.saved_attributes, "v_min", "v_max")

    def __init__(
        self,
        model: paddle.nn.Layer,
        *args: Any,
        v_min: float = -10.0,
        v_max: float = 10.0,
        **options: Any,
    ) -> None:
        self.v_min = number_in("v_min", v_min, -math.inf)
        self.v_max = number_in("v_max", v_max, -math.inf)
        if self.v_min >= self.v_max:
            raise InputError(f"v_min must be below v_max, but they are {v_min} and {v_max}")
        super().__init__(model, *args, **options)

    def _support(self, atoms: int) -> paddle.Tensor:
        return paddle.to_tensor(np.linspace(self.v_min, self.v_max, atoms, dtype=np.float32))

    def q_values(self, out: paddle.Tensor) -> paddle.Tensor:
        return (softmax(with_atoms(self, out)) * self._support(out.shape[2])).sum(axis=-1)

    def td_target(self, batch: Batch) -> paddle.Tensor:
        """Moves each atom by the Bellman update, and splits its probability between two atoms."""
        probabilities = softmax(next_atoms(self, batch))
        atoms = probabilities.shape[1]
        moved = batch.reward.unsqueeze(1) + batch.discount.unsqueeze(1) * self._support(atoms)
        spacing = (self.v_max - self.v_min) / (atoms - 1)
        position = ((moved - self.v_min) / spacing).clip(0, atoms - 1)
        below = position.floor().clip(max=atoms - 2)
        upper_share, lower = probabilities * (position - below), below.astype("int64")
        target = paddle.zeros_like(probabilities)
        target = paddle.put_along_axis(target, lower, probabilities - upper_share, 1, "add")
        return paddle.put_along_axis(target, lower + 1, upper_share, 1, "add")

    def td_loss(
        self, out: paddle.Tensor, batch: Batch, target: paddle.Tensor
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        target = returned("td_target", target, len(batch), out.shape[2])
        cross_entropy = -(target * log_softmax(pick(out, batch.action))).sum(axis=-1)
        entropy = -(target * target.clip(min=1e-30).log()).sum(axis=-1)
        return cross_entropy, (cross_entropy - entropy).clip(min=0)
