"""Learning the values of several discounts at once (Fedus et al., 2019).

The hooks see each horizon of a transition as a sample of its own, with its own `discount`.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import paddle

from parl_dqn.algorithms.batch import Batch
from parl_dqn.algorithms.branching import for_each_branch as repeated
from parl_dqn.core.stand_ins import StandIn, standing_in


class HorizonBatch(Batch):
    """`powers` has log(discount) / log(gamma) for each horizon."""

    def __init__(self, whole: Batch, powers: paddle.Tensor) -> None:
        super().__init__(whole.rows, whole.model)
        self.whole, self.count = whole, powers.shape[0]
        self.size = whole.size * self.count
        self.action = repeated(whole.action, self.count)
        by_horizon = whole.reward.ndim == 2  # else it is that of a single step
        self.reward = whole.reward.flatten() if by_horizon else repeated(whole.reward, self.count)
        self.next_mask = repeated(whole.next_mask, self.count)
        discount = whole.discount.unsqueeze(1)
        raised = paddle.exp(paddle.log(discount.abs().clip(1e-30, 1)) * powers)
        self.discount = (discount.sign() * raised).reshape([-1])

    @cached_property
    def obs(self) -> paddle.Tensor:
        return repeated(self.whole.obs, self.count)

    @cached_property
    def next_obs(self) -> paddle.Tensor:
        return repeated(self.whole.next_obs, self.count)

    def column(self, name: str) -> paddle.Tensor:
        return repeated(self.whole.column(name), self.count)


class HorizonModel(StandIn):
    """The network runs once for each transition, and not for each of its horizons."""

    def __init__(self, network: Any, batch: HorizonBatch) -> None:
        super().__init__(network)
        self.batch_of_horizons = batch

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        batch = self.batch_of_horizons
        if obs is batch.obs or obs is batch.next_obs:
            obs = batch.whole.obs if obs is batch.obs else batch.whole.next_obs
        elif obs.shape[0] == batch.size:
            obs = obs[:: batch.count]
        return _by_sample(self.stands_for(obs))


def _by_sample(out: paddle.Tensor) -> paddle.Tensor:
    """[B, A, K] to [B * K, A]."""
    return out.transpose([0, 2, 1]).reshape([-1, out.shape[1]])


def for_each_horizon(
    hook: Callable[..., Any], alg: Any, whole: Batch, out: paddle.Tensor, *columns: paddle.Tensor
) -> Sequence[paddle.Tensor]:
    """`out` is [B, A, K]. The columns and the results are [B, K]."""
    batch = HorizonBatch(whole, alg.value_scaling.powers)
    model, target = HorizonModel(alg.model, batch), HorizonModel(alg.target_model, batch)
    with standing_in(alg, model=model, target_model=target):
        results = hook(alg, batch, _by_sample(out), *[x.reshape([-1]) for x in columns])
    return [x.reshape([-1, batch.count]) for x in results]
