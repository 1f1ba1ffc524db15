"""Several actions at once, by branching Q-networks (Tavakoli et al., 2018).

The model gives the Q-values of all branches, one after the other. The hooks see each branch of a
transition as a sample of its own, and the branches then share the mean of their targets.
"""

from functools import cached_property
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
    if column.dtype == paddle.uint8:  # which Paddle 2 cannot expand
        return paddle.concat([column for _ in range(count)], axis=1).reshape([size * count, *rest])
    return column.unsqueeze(1).expand([size, count, *rest]).reshape([size * count, *rest])


def mean_of_branches(column: paddle.Tensor, count: int) -> paddle.Tensor:
    """[B * count, ...] to [B, ...]."""
    return column.reshape([-1, count, *column.shape[1:]]).mean(axis=1)


class BranchBatch(Batch):
    """Has a row for each branch of each transition in `whole`."""

    def __init__(self, whole: Batch, branches: tuple[int, ...]) -> None:
        super().__init__(whole.arrays, whole.model)
        whole.set_action_count(sum(branches))
        self.whole, self.branches, self.size = whole, branches, whole.size * len(branches)
        self.action = whole.action.reshape([-1])
        self.reward = for_each_branch(whole.reward, len(branches))
        self.discount = for_each_branch(whole.discount, len(branches))
        legal = by_branch(whole.next_mask.astype("float32"), branches, 0.0)
        real = by_branch(paddle.ones([whole.size, sum(branches)]), branches, 0.0)
        # A final state may allow nothing in a branch; its value must still be finite.
        self.next_mask = legal + real * (1 - legal.max(axis=1, keepdim=True)) > 0

    @cached_property
    def obs(self) -> paddle.Tensor:
        return for_each_branch(self.whole.obs, len(self.branches))

    @cached_property
    def next_obs(self) -> paddle.Tensor:
        return for_each_branch(self.whole.next_obs, len(self.branches))


class BranchedModel(StandIn):
    """The network runs once for each transition, and not for each of its branches."""

    def __init__(self, network: Any, batch: BranchBatch) -> None:
        super().__init__(network)
        self.batch_of_branches = batch

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        batch = self.batch_of_branches
        if obs is batch.obs or obs is batch.next_obs:
            obs = batch.whole.obs if obs is batch.obs else batch.whole.next_obs
        elif obs.shape[0] == batch.size:
            obs = obs[:: len(batch.branches)]
        return by_branch(self.stands_for(obs), batch.branches, _NO_ACTION)
