"""The seam between transitions and updates, and the learner that has a replay memory."""

import math
from typing import Any

import numpy as np

from parl_dqn._common.errors import positive_number, whole_number
from parl_dqn._common.ownership import is_own
from parl_dqn.agents.adapter import Adapter
from parl_dqn.agents.history import Totals
from parl_dqn.agents.scaling import reward_scale_for, statistics_are_due, update_statistics
from parl_dqn.core.algorithm import log_into
from parl_dqn.memory.n_step import NStepReturns
from parl_dqn.memory.replay import Sample, store
from parl_dqn.memory.transitions import Transitions
from parl_dqn.models.normalized import Normalized


class ReplayLearner:
    """The loop asks any learner `steps_until_update`, and gives `consume` at most that many.

    This one reads its memory and cadence from the agent, where users may change them at any time.
    The memory keeps raw rewards. `reward_scale` is None until the first one is learnt from.
    """

    def __init__(
        self, agent: Any, adapter: Adapter, envs: int, totals: Totals, reward_scale: float | None
    ) -> None:
        adapter.require_support(agent.memory.sampler.prioritized, agent.n_step)
        self._agent, self._adapter, self._totals = agent, adapter, totals
        self.returns = NStepReturns(agent.n_step, envs)
        self.reward_scale, self.finds_reward_scale = reward_scale, reward_scale is None
        self._normalized = 0  # the id up to which the model's statistics have seen the memory
        log_into(agent.alg, totals.own)

    def steps_until_update(self) -> int:
        agent = self._agent
        earliest = max(agent.steps + 1, agent.warmup_steps)
        return earliest + -earliest % agent.learn_every - agent.steps

    def consume(self, rows: Transitions) -> bool:
        """Stores transitions that `agent.steps` already counts, and says whether it learnt."""
        agent = self._agent
        if rows.env is not None:
            rows = self.returns.push(
                rows, agent.alg, agent.clip_rewards, agent.terminal_on_life_loss
            )
        if len(rows.action):
            store(agent.memory, rows)
        due = agent.steps % agent.learn_every == 0 and agent.steps >= agent.warmup_steps
        if not (due and agent.memory):
            return False
        for _ in range(agent.updates_per_learn):
            agent.learn()
        return True

    def update(self) -> float:
        with self._adapter.lock:
            return self._update()

    def _update(self) -> float:
        memory, adapter, totals = self._agent.memory, self._adapter, self._totals
        sample = memory.sample(self._agent.batch_size)
        if self.reward_scale != 1:
            sample = self._scaled(sample)
        if isinstance(adapter.alg.model, Normalized) and statistics_are_due(
            memory, self._normalized
        ):
            with adapter.disturbed():
                self._normalized = update_statistics(adapter.alg, memory, self._normalized)
        loss = adapter.learn(sample, checked=is_own(memory.sample))
        if type(loss) is not float:
            loss = math.nan if loss is None else float(np.mean(np.asarray(loss)))
        if memory.sampler.prioritized:
            memory.update_priorities(sample.ids, adapter.priorities())
        totals.updates += 1
        totals.loss += loss
        adapter.after_update(totals.updates)
        return loss

    def state_dict(self) -> dict[str, Any]:
        """Empty where nothing is scaled."""
        scale = {} if self.reward_scale == 1 else {"reward_scale": self.reward_scale}
        return scale | ({"normalized": self._normalized} if self._normalized else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        scale = state.get("reward_scale", 1.0)
        self.reward_scale = None if scale is None else positive_number("its reward_scale", scale)
        self._normalized = whole_number("its count of observations", state.get("normalized", 0), 0)

    def _scaled(self, sample: Sample) -> Sample:
        if self.reward_scale is None and sample.reward.any():  # zeros are right at any scale
            self.reward_scale = reward_scale_for(self._agent.memory)
        return sample._replace(reward=sample.reward * np.float32(self.reward_scale or 1))
