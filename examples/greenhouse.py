"""An action with a switch and an amount: whether to open the vent, and how much to heat.

parl-dqn train examples/greenhouse.py:Greenhouse --action-bins 9 --steps 30000
"""

import gymnasium
import numpy as np
from gymnasium import spaces


class Greenhouse(gymnasium.Env):
    """Plants want 22 degrees and dry air. The vent lets damp air out, and warmth with it."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,))
    action_space = spaces.Dict({"heater": spaces.Box(0, 8, (1,)), "vent": spaces.Discrete(2)})

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.inside, self.outside, self.damp = self.np_random.uniform([10, 0, 0], [30, 15, 1])
        self.hours = 0
        return self.observe(), {}

    def step(self, action: dict) -> tuple:
        leak = 0.3 if action["vent"] else 0.1
        self.inside += action["heater"][0] - leak * (self.inside - self.outside)
        self.damp = self.damp / 2 if action["vent"] else self.damp + 0.1
        self.hours += 1
        cost = abs(self.inside - 22) / 4 + self.damp**2 + 0.05 * action["heater"][0]
        return self.observe(), -cost, False, self.hours == 48, {}

    def observe(self) -> np.ndarray:
        return np.array([self.inside, self.outside, self.damp], np.float32)
