"""Several actions at once, by branching Q-networks (Tavakoli et al., 2018).

The model gives the Q-values of all branches, one after the other. The hooks see each branch of a
transition as a sample of its own, and the branches then share the mean of their targets. They run
once for each group of branches of like size, so that no short branch is padded to a very long one.
"""

from functools import cached_property
from typing import Any

import paddle

from parl_dqn._common.errors import InputError
from parl_dqn.algorithms.batch import Batch
from parl_dqn.core.stand_ins import StandIn
from parl_dqn.env.branch_groups import BranchGroup

_NO_ACTION = -1e9  # the value of the places that pad a branch to the width of its group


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
    """Has a row for each of the group's branches, for each transition in `whole`."""

    def __init__(self, whole: Batch, branches: tuple[int, ...], group: BranchGroup) -> None:
        super().__init__(whole.rows, whole.model)
        self.whole, self.branches, self.group = whole, branches, group
        self.size, self.values = whole.size * group.size, sum(branches)
        whole.set_action_count(self.values)
        action = whole.action
        if group.size < len(branches):
            action = paddle.index_select(action, paddle.to_tensor(group.branches), axis=1)
        self.action = action.reshape([-1])
        self.reward = for_each_branch(whole.reward, group.size)
        self.discount = for_each_branch(whole.discount, group.size)
        legal = self.by_branch(whole.next_mask.astype("float32"), 0.0)
        real = self.by_branch(paddle.ones([whole.size, self.values]), 0.0)
        # A final state may allow nothing in a branch; its value must still be finite.
        self.next_mask = legal + real * (1 - legal.max(axis=1, keepdim=True)) > 0

    @cached_property
    def obs(self) -> paddle.Tensor:
        return for_each_branch(self.whole.obs, self.group.size)

    @cached_property
    def next_obs(self) -> paddle.Tensor:
        return for_each_branch(self.whole.next_obs, self.group.size)

    def column(self, name: str) -> paddle.Tensor:
        return for_each_branch(self.whole.column(name), self.group.size)

    def by_branch(self, values: paddle.Tensor, padding: float) -> paddle.Tensor:
        """[B, sum(branches), ...] to [B * group.size, group.width, ...]."""
        group, size, rest = self.group, values.shape[0], list(values.shape[2:])
        if values.shape[1] != self.values:
            raise InputError(
                f"branches {self.branches} need {self.values} values, not {values.shape[1]}"
            )
        if group.size < len(self.branches) or group.size * group.width > self.values:
            values = paddle.concat([values, paddle.full([size, 1, *rest], padding, "float32")], 1)
            values = paddle.index_select(values, paddle.to_tensor(group.places), axis=1)
        return values.reshape([size * group.size, group.width, *rest])


class BranchedModel(StandIn):
    """The network runs once for each transition, and not for each of its branches or groups.

    The groups share `outputs`: each call in a hook gets what the same call gave the first group.
    """

    def __init__(self, network: Any, batch: BranchBatch, outputs: dict[Any, Any]) -> None:
        super().__init__(network)
        self.batch_of_branches, self.shared_outputs, self.shared_calls = batch, outputs, 0

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        batch = self.batch_of_branches
        if obs is batch.obs or obs is batch.next_obs:
            self.shared_calls += 1
            call = self.shared_calls, obs is batch.obs
            if call not in self.shared_outputs:
                obs = batch.whole.obs if obs is batch.obs else batch.whole.next_obs
                self.shared_outputs[call] = self.stands_for(obs)
            return batch.by_branch(self.shared_outputs[call], _NO_ACTION)
        if obs.shape[0] == batch.size:
            obs = obs[:: batch.group.size]
        return batch.by_branch(self.stands_for(obs), _NO_ACTION)
