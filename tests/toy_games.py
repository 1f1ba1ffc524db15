"""A game whose values can be worked out by hand."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv


class Nim(AECEnv):
    """Take one or two stones, and win with the last. With `again`, leaving 3 earns another move."""

    def __init__(self, again=False, players=2):
        self.possible_agents, self.again = [f"p{i}" for i in range(players)], again
        self.metadata = {"name": "nim"}

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Discrete(8), action_mask=spaces.MultiBinary(2))

    def action_space(self, agent):
        return spaces.Discrete(2, start=1)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = self.possible_agents[:], "p0"
        self.rng = np.random.default_rng(seed)
        self.stones = int(self.rng.integers(4, 8))
        self.rewards, self.infos = dict.fromkeys(self.agents, 0), {a: {} for a in self.agents}
        self.terminations = self.truncations = dict.fromkeys(self.agents, False)

    def observe(self, agent):
        return {"observation": self.stones, "action_mask": np.int8([1, 2]) <= self.stones}

    def step(self, action):
        assert action <= self.stones
        mover, self.stones = self.agent_selection, self.stones - action
        if not self.stones:
            self.rewards = {agent: 1 if agent == mover else -1 for agent in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)
        if not (self.again and self.stones == 3):
            self.agent_selection = "p1" if mover == "p0" else "p0"
