"""The learner that replays steps with other goals."""

from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn.agents.learner import ReplayLearner
from parl_dqn.agents.policy import ExploringPolicy
from parl_dqn.env.goals import EnvGoals
from parl_dqn.memory import ReplayMemory
from parl_dqn.memory.record import Rows
from parl_dqn.settings.schema import Settings
from parl_dqn.sources.source import Source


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

    def window(self, agent: Any, memory: ReplayMemory, ids: np.ndarray) -> Rows:
        return memory.replayed(ids)
