"""The seam between transitions and updates, and the learner that has a replay memory."""

import math
from typing import Any

import numpy as np

from parl_dqn._common.ownership import is_own
from parl_dqn.agents.adapter import Adapter
from parl_dqn.agents.history import Totals
from parl_dqn.memory.n_step import NStepReturns
from parl_dqn.memory.replay import store
from parl_dqn.memory.transitions import Transitions


class ReplayLearner:
    """The loop asks any learner `steps_until_update`, and gives `consume` at most that many.

    This one reads its memory and cadence from the agent, where users may change them at any time.
    """

    def __init__(self, agent: Any, adapter: Adapter, envs: int, totals: Totals) -> None:
        adapter.require_support(agent.memory.sampler.prioritized, agent.n_step)
        self._agent, self._adapter, self._totals = agent, adapter, totals
        self.returns = NStepReturns(agent.n_step, envs)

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
        memory, adapter, totals = self._agent.memory, self._adapter, self._totals
        sample = memory.sample(self._agent.batch_size)
        loss = adapter.learn(sample, checked=is_own(memory.sample))
        if type(loss) is not float:
            loss = math.nan if loss is None else float(np.mean(np.asarray(loss)))
        if memory.sampler.prioritized:
            memory.update_priorities(sample.ids, adapter.priorities())
        totals.updates += 1
        totals.loss += loss
        adapter.after_update(totals.updates)
        return loss
