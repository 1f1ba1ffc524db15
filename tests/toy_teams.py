"""Teams whose every number is known."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

# The steps at which each agent acts. "a" is terminated, and the others are cut off.
SHIFTS = {"a": range(2), "b": range(5), "c": range(1, 4)}


class Shifts(ParallelEnv):
    """An agent sees [time, luck]. It earns (its number + 1) * (time + 1), and its action.

    Action `time % 3` is illegal. The mask is in the observation or in `info`.
    """

    metadata = {"name": "shifts"}  # noqa: RUF012
    possible_agents = list(SHIFTS)  # noqa: RUF012

    def __init__(self, masks="obs", with_state=True):
        self.masks, self.with_state, self.rng = masks, with_state, np.random.default_rng()

    def observation_space(self, agent):
        box = spaces.Box(0, 9, (2,))
        masked = spaces.Dict({"observation": box, "action_mask": spaces.MultiBinary(3)})
        return masked if self.masks == "obs" else box

    def action_space(self, agent):
        return spaces.Discrete(3, start=1)

    def state(self):
        return np.array([self.time, self.luck, 1]) if self.with_state else super().state()

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.time, self.luck, self.agents = 0, self.rng.random(), ["a", "b"]
        return self.shown(self.agents)

    def step(self, actions):
        assert list(actions) == self.agents and self.time % 3 + 1 not in actions.values()
        self.time += 1
        rewards = {a: ("abc".index(a) + 1) * self.time + int(x) for a, x in actions.items()}
        self.agents = [agent for agent, shift in SHIFTS.items() if self.time in shift]
        seen = sorted({*actions, *self.agents})
        terminated = {a: a == "a" and a not in self.agents for a in seen}
        truncated = {a: a != "a" and a not in self.agents for a in seen}
        obs, infos = self.shown(seen)
        return obs, rewards, terminated, truncated, infos

    def shown(self, agents):
        obs, infos = {}, {agent: {"number": "abc".index(agent)} for agent in agents}
        for agent in agents:
            mask = (np.arange(3) != self.time % 3) & (agent != "a" or agent in self.agents)
            obs[agent] = np.array([self.time, self.luck], np.float32)
            if self.masks == "obs":
                obs[agent] = {"observation": obs[agent], "action_mask": mask.astype(np.int8)}
            else:
                infos[agent]["action_mask"] = mask
        return obs, infos


class Signal(ParallelEnv):
    """Each agent is shown a bit of its own, and two steps later is paid for saying it."""

    metadata = {"name": "signal"}  # noqa: RUF012
    possible_agents = [0, 1]  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Discrete(4)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed) if seed is not None else self.rng
        self.bits, self.time, self.agents = self.rng.integers(2, size=2), 0, [0, 1]
        return dict(enumerate(self.bits)), {0: {}, 1: {}}

    def step(self, actions):
        self.time += 1
        done = self.time == 3
        rewards = {a: float(done and actions[a] == self.bits[a]) for a in self.agents}
        self.agents = [] if done else self.agents
        obs, ends, cuts = (dict.fromkeys((0, 1), x) for x in (min(self.time + 1, 3), done, False))
        return obs, rewards, ends, cuts, {0: {}, 1: {}}
