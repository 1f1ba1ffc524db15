"""Flip bits until they equal a goal. Random play almost never gets there, so it teaches nothing.

parl-dqn train examples/bit_flipping.py:BitFlipping --hindsight
"""

import gymnasium
import numpy as np
from gymnasium import spaces


class BitFlipping(gymnasium.Env):
    """From Andrychowicz et al. (2017). An episode has as many steps as there are bits."""

    def __init__(self, bits: int = 15) -> None:
        row = spaces.MultiBinary(bits)
        self.observation_space = spaces.Dict({"achieved_goal": row, "desired_goal": row})
        self.action_space = spaces.Discrete(bits)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.action_space.n))
        self.steps = 0
        return self.observe(), {}

    def step(self, action: int) -> tuple:
        self.bits[action] ^= 1
        self.steps += 1
        reward = self.compute_reward(self.bits, self.goal, {})
        success = self.compute_terminated(self.bits, self.goal, {})
        return self.observe(), reward, success, self.steps == len(self.bits), {"success": success}

    def observe(self) -> dict:
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal.copy()}

    # By axis=-1, these two take one goal or a whole batch, which is quicker.
    def compute_terminated(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: dict):
        return (achieved_goal == desired_goal).all(axis=-1)

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: dict):
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0
