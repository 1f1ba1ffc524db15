"""A game for a team of two, in which a sum of the agents' values cannot show the best plan.

parl-dqn train examples/two_step_game.py:TwoStepGame --algo qmix
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

START, SAFE, RISKY = range(3)
PAYOFFS = {SAFE: [[7, 7], [7, 7]], RISKY: [[0, 1], [1, 8]]}


class TwoStepGame(ParallelEnv):
    """From Rashid et al. (2018). The first agent picks a table. Then both pick, and it pays."""

    metadata = {"name": "two_step_game"}  # noqa: RUF012
    possible_agents = ["first", "second"]  # noqa: RUF012

    def observation_space(self, agent: str) -> spaces.Space:
        return spaces.Discrete(3)

    def action_space(self, agent: str) -> spaces.Space:
        return spaces.Discrete(2)

    def state(self) -> np.ndarray:
        return np.eye(3, dtype=np.float32)[self.stage]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple:
        self.agents, self.stage = list(self.possible_agents), START
        return self.for_both(self.stage), self.for_both({})

    def step(self, actions: dict) -> tuple:
        reward, done = 0, self.stage != START
        if done:
            reward, self.agents = PAYOFFS[self.stage][actions["first"]][actions["second"]], []
        else:
            self.stage = RISKY if actions["first"] else SAFE
        return tuple(map(self.for_both, (self.stage, reward, done, False, {})))

    def for_both(self, value: object) -> dict:
        return dict.fromkeys(self.possible_agents, value)
