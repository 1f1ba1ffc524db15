"""Several actions at once: six dials of five values each, to be set as they are shown.

python examples/dials.py
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import MultiDiscrete

import parl_dqn


class Dials(gymnasium.Env):
    """The reward is the share of dials that are right. An episode has ten rounds."""

    def __init__(self, dials: int = 6, values: int = 5) -> None:
        self.observation_space = MultiDiscrete([values] * dials)
        self.action_space = MultiDiscrete([values] * dials)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.rounds = 0
        return self.show(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward = float(np.mean(action == self.shown))
        self.rounds += 1
        return self.show(), reward, False, self.rounds == 10, {}

    def show(self) -> np.ndarray:
        self.shown = self.np_random.integers(self.observation_space.nvec)
        return self.shown


if __name__ == "__main__":
    agent = parl_dqn.make_agent(Dials)
    agent.fit(50_000)
    print(f"{agent.evaluate(Dials(), 100).mean / 10:.1%} of the dials are right")
