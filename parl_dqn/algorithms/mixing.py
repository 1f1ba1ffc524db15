"""A team's value, as hooks see it: they are written for one agent, and need no change.

Each agent of a transition is a sample. Its Q-values are all moved by one amount, so that the value
of its own action is the team's: at `obs` that of the taken actions, at `next_obs` of the next ones.
"""

from typing import Any

import paddle

from parl_dqn._common.errors import InputError
from parl_dqn.algorithms.checks import returned
from parl_dqn.algorithms.ops import pick
from parl_dqn.algorithms.samples import NETWORKS, Hook, Samples
from parl_dqn.core.model import evaluating
from parl_dqn.core.stand_ins import StandIn, standing_in


class MixedSamples(Samples):
    def run_model(self, full_output: bool) -> None:
        super().run_model(True)
        if len(self.whole) % self.alg.agents:
            raise InputError(f"a batch needs a row for each of the {self.alg.agents} agents")
        self.networks = self.stand_ins or {name: getattr(self.alg, name) for name in NETWORKS}
        self.stand_ins = {name: _Mixed(self, name) for name in NETWORKS}
        self.out = self.mixed(self.out, "model", at_next=False)
        self.next_action: paddle.Tensor | None = None

    def run_hook(self, hook: Hook, *columns: paddle.Tensor) -> Any:
        alg, batch = self.alg, self.whole
        if self.next_action is None:
            with paddle.no_grad(), evaluating(alg.model), standing_in(alg, **self.networks):
                chosen = alg.next_action(batch, alg.target_model(batch.next_obs))
            self.next_action = returned("next_action", chosen, len(batch))
        return super().run_hook(hook, *columns)

    def mixed(self, q: paddle.Tensor, network: str, at_next: bool) -> paddle.Tensor:
        batch, agents, prefix = self.whole, self.alg.agents, "next_" if at_next else ""
        own = pick(q, self.next_action if at_next else batch.action)
        values = (own * batch.column(f"{prefix}present").astype("float32")).reshape([-1, agents])
        if f"{prefix}team_state" in batch.rows:
            state = batch.column(f"{prefix}team_state").astype("float32")
        else:
            state = (batch.next_obs if at_next else batch.obs).reshape([values.shape[0], -1])
        team = self.alg.mix(values, state, target=network == "target_model")
        team = returned("mix", team, values.shape[0]).unsqueeze(1).expand(values.shape)
        return q - own.unsqueeze(1) + team.reshape([-1, 1])


class _Mixed(StandIn):
    def __init__(self, samples: MixedSamples, name: str) -> None:
        super().__init__(samples.networks[name])
        self.mixed_samples, self.network_name = samples, name

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        samples = self.mixed_samples
        if obs is not samples.whole.obs and obs is not samples.whole.next_obs:
            raise InputError(
                "where a team's values are mixed, a hook can call a model only on batch.obs and "
                "batch.next_obs, unchanged, since the others' actions are known for those alone"
            )
        return samples.mixed(self.stands_for(obs), self.network_name, obs is not samples.whole.obs)
