"""The learner that replays steps with other goals."""

from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn.agents.learner import ReplayLearner
from parl_dqn.agents.overrides import Overrides
from parl_dqn.agents.policy import ExploringPolicy
from parl_dqn.agents.scaling import spread_windows
from parl_dqn.env.goals import EnvGoals
from parl_dqn.memory import ReplayMemory
from parl_dqn.memory.hindsight import hindsight_window
from parl_dqn.memory.record import Rows
from parl_dqn.settings.schema import Settings
from parl_dqn.sources.source import Source

_GOALS = 6  # a random stream of the agent's seed
_STEPS_CHECKED = 64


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

    def take_parts(self, overrides: Overrides) -> None:
        if overrides.memory_sample:
            raise InputError(
                f"{type(self.agent.memory).__name__} overrides sample, but hindsight reads whole "
                "episodes from the memory; choose the steps by a Sampler"
            )
        super().take_parts(overrides)

    def window(self, agent: Any, memory: ReplayMemory, ids: np.ndarray) -> Rows:
        if not self.totals.updates:
            steps = spread_windows(memory, _STEPS_CHECKED)
            found = self._goals.outcome(steps["next_obs"])[0]
            self._goals.require_same_rewards(found, steps["reward"])
        rng = np.random.default_rng([agent.seed, _GOALS, self.totals.updates])
        window = agent.n_step, self.adapter.gamma()
        return hindsight_window(memory.step_ring, ids, *window, self._goals, rng)
