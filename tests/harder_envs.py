"""Small tasks that need a memory, or several actions at once."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Cue(gymnasium.Env):
    """Shows a bit and then blanks. The last of 3 to 5 actions is to repeat the bit."""

    observation_space, action_space = spaces.Box(0, 1, (3,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit, self.left = int(self.np_random.integers(2)), int(self.np_random.integers(3, 6))
        return np.eye(3, dtype=np.float32)[self.bit], {}

    def step(self, action):
        self.left -= 1
        reward = float(not self.left and action == self.bit)
        return np.array([0, 0, self.left == 1], np.float32), reward, not self.left, False, {}


class Knobs(gymnasium.Env):
    """Each knob is to be set as shown. With `masks`, the value after the right one is illegal."""

    def __init__(self, sizes=(2, 4, 3), start=(0, -1, 5), masks=None):
        self.observation_space = spaces.MultiDiscrete(sizes)
        self.action_space = spaces.MultiDiscrete(sizes, start=start)
        self.sizes, self.start, self.masks = np.array(sizes), np.array(start), masks

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show(), self.info()

    def step(self, action):
        assert action in self.action_space
        chosen = np.ravel(action) - self.start
        assert not self.masks or (chosen != (self.shown + 1) % self.sizes).all()
        reward, self.time = np.mean(chosen == self.shown), self.time + 1
        return self.show(), reward, False, self.time == 4, self.info()

    def show(self):
        self.shown = self.np_random.integers(self.sizes)
        return self.shown

    def info(self):
        legal = [np.arange(n) != (right + 1) % n for n, right in zip(self.sizes, self.shown)]
        forms = {"tuple": tuple(legal), "flat": np.concatenate(legal)}
        return {"action_mask": forms[self.masks]} if self.masks else {}


class Switches(Knobs):
    def __init__(self, shape=(2, 2)):
        count = int(np.prod(shape))
        super().__init__((2,) * count, (0,) * count)
        self.action_space = spaces.MultiBinary(shape)
