"""The learner that replays steps with other goals."""

from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn.agents.learner import ReplayLearner
from parl_dqn.agents.policy import ExploringPolicy
from parl_dqn.agents.reward_scaling import rewards_of
from parl_dqn.env.goals import EnvGoals
from parl_dqn.memory import ReplayMemory
from parl_dqn.memory.record import Rows
from parl_dqn.memory.replay import spread_windows
from parl_dqn.settings.schema import Settings
from parl_dqn.sources.source import Source

_UPDATES_BETWEEN_CHECKS, _STEPS_CHECKED, _LEAST_CHECKED = 1000, 64, 4


class HindsightLearner(ReplayLearner):
    """The memory keeps what really happened. Goals are chosen anew at each draw."""

    has_plain_windows = False

    def __init__(
        self, agent: Any, policy: ExploringPolicy, source: Source, options: Settings, seed: Any
    ) -> None:
        super().__init__(agent, policy, source, options, seed)
        self._goals = EnvGoals(self.task)
        if self.task.is_game or options.clip_rewards:
            what = "self-play" if self.task.is_game else "clip_rewards"
            raise InputError(f"hindsight learns compute_reward's own rewards, and {what} does not")

    def prepare_memory(self, memory: ReplayMemory) -> None:
        memory.goals = self._goals

    def learn_from(self, agent: Any, memory: ReplayMemory) -> tuple[Any, Any, Any]:
        if self.totals.updates % _UPDATES_BETWEEN_CHECKS == 0 and memory:
            self._check(memory)
        return super().learn_from(agent, memory)

    def window(self, agent: Any, memory: ReplayMemory, ids: np.ndarray) -> Rows:
        return memory.replayed(ids)

    def _check(self, memory: ReplayMemory) -> None:
        """Holds the environment's rewards against what has really happened."""
        ring, rewards = memory.step_ring, rewards_of(memory)[0]
        best = ring.ids_at((rewards == rewards.max()).nonzero()[0])  # the rare ones, at a goal
        best = best[best < ring.end][:_STEPS_CHECKED]
        for steps in (spread_windows(memory, _STEPS_CHECKED), memory.windows_at(best)):
            if len(steps["reward"]) >= _LEAST_CHECKED:
                self._goals.require_same_rewards(steps["next_obs"], steps["reward"])
