"""Several actions at once, by branching Q-networks (Tavakoli et al., 2018).

The model gives the Q-values of all branches, one after the other. The hooks see each branch of a
transition as a sample of its own, and the branches then share the mean of their targets.
"""

from typing import Any

import paddle

from parl_dqn._common.errors import InputError
from parl_dqn.algorithms.batch import Batch
from parl_dqn.algorithms.stand_ins import StandIn

_NO_ACTION = -1e9  # the value of the places that pad a branch to the length of the longest


def by_branch(values: paddle.Tensor, branches: tuple[int, ...], padding: float) -> paddle.Tensor:
    """[B, sum(branches), ...] to [B * len(branches), max(branches), ...]."""
    size, longest, rest = values.shape[0], max(branches), list(values.shape[2:])
    if values.shape[1] != sum(branches):
        raise InputError(f"branches {branches} need {sum(branches)} values, not {values.shape[1]}")
    if min(branches) < longest:
        parts = []
        for part, count in zip(paddle.split(values, list(branches), axis=1), branches):
            parts.append(part)
            if count < longest:
                parts.append(paddle.full([size, longest - count, *rest], padding, "float32"))
        values = paddle.concat(parts, axis=1)
    return values.reshape([size * len(branches), longest, *rest])


def for_each_branch(column: paddle.Tensor, count: int) -> paddle.Tensor:
    """[B, ...] to [B * count, ...]."""
    size, rest = column.shape[0], list(column.shape[1:])
    return column.unsqueeze(1).expand([size, count, *rest]).reshape([size * count, *rest])


def mean_of_branches(column: paddle.Tensor, count: int) -> paddle.Tensor:
    """[B * count, ...] to [B, ...]."""
    return column.reshape([-1, count, *column.shape[1:]]).mean(axis=1)


class BranchedModel(StandIn):
    def __init__(self, network: Any, branches: tuple[int, ...]) -> None:
        super().__init__(network)
        self.sizes_of_branches = branches

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return by_branch(self.stands_for(obs), self.sizes_of_branches, _NO_ACTION)


def split_batch(batch: Batch, branches: tuple[int, ...]) -> None:
    """Gives it a row for each branch. Only the observations keep a row for each transition."""
    count = len(branches)
    legal = by_branch(batch.next_mask.astype("float32"), branches, 0.0)
    # A final state may allow nothing in a branch; its value must still be finite.
    real = by_branch(paddle.ones([batch.size, sum(branches)]), branches, 0.0)
    batch.next_mask = legal + real * (1 - legal.max(axis=1, keepdim=True)) > 0
    batch.action = batch.action.reshape([-1])
    # In this order, since a discount that is not given takes its shape from the reward.
    batch.discount = for_each_branch(batch.discount, count)
    batch.reward = for_each_branch(batch.reward, count)
    batch.size = batch.size * count
