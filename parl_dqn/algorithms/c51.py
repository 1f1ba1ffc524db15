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
        v_min: The lowest return that it can tell apart. By default it is -10, until an agent finds
            one that holds the returns that it sees.
        v_max: The highest; likewise from 10.
    """

    atoms = 51
    saved_attributes = (*Distributional.saved_attributes, "v_min", "v_max")
    saved_attributes += ("finds_v_min", "finds_v_max")  # last, since setting an end fixes it

    def __init__(
        self,
        model: paddle.nn.Layer,
        *args: Any,
        v_min: float | None = None,
        v_max: float | None = None,
        **options: Any,
    ) -> None:
        ends = {"v_min": v_min, "v_max": v_max}
        given = {n: number_in(n, end, -math.inf) for n, end in ends.items() if end is not None}
        self.v_min = given.get(
            "v_min", -10.0 if given.get("v_max", 10) > -10 else 2 * given["v_max"]
        )
        self.v_max = given.get("v_max", 10.0 if self.v_min < 10 else 2 * self.v_min)
        if self.v_min >= self.v_max:
            raise InputError(f"v_min must be below v_max, but they are {v_min} and {v_max}")
        self.finds_v_min, self.finds_v_max = v_min is None, v_max is None
        super().__init__(model, *args, **options)

    @property
    def open_ends(self) -> list[str]:
        """Those that an agent may move."""
        return [name for name in ("v_min", "v_max") if getattr(self, f"finds_{name}")]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("v_min", "v_max"):
            vars(self)[f"finds_{name}"] = False
        super().__setattr__(name, value)

    def _support(self, atoms: int) -> paddle.Tensor:
        shares = paddle.to_tensor(np.linspace(0, 1, atoms, dtype=np.float32))
        return self.v_min + (self.v_max - self.v_min) * shares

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
