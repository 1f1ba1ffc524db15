"""Environments whose scores are easily misread."""

import random

import gymnasium
import numpy as np


class Parcels(gymnasium.Env):
    """Five parcels, each for the left or the right. An instance has a cost of its own."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)
    resets = None  # a test may put a list here

    def __init__(self, toll=0.0, spread=10.0):
        self.toll, self.spread = toll, spread

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.resets is not None:
            self.resets.append((self.toll, seed))
        self.luck = options.pop("luck") if options else self.spread * self.draw()
        self.cost, self.left = 0.0, 5
        return self.show(), {}

    def draw(self):
        return self.np_random.random()

    def show(self):
        self.side = int(self.draw() < 0.7)
        return np.array([2 * self.side - 1], np.float32)

    def step(self, action):
        self.left -= 1
        cost = float(action != self.side) + (self.luck + self.toll) * (not self.left)
        self.cost += cost
        return self.show(), -cost, not self.left, False, {"cost": self.cost, "name": "text"}


class OwnGenerator(Parcels):
    def __init__(self, **options):
        super().__init__(**options)
        self.generator = np.random.RandomState(42)

    def draw(self):
        return self.generator.rand()


class GlobalDraws(Parcels):
    """How much it draws depends on the actions."""

    def draw(self):
        return (np.random.rand() + random.random()) / 2

    def step(self, action):
        if self.left == 1:
            np.random.rand(int(action))
        return super().step(action)


class InOrder(Parcels):
    number = 0

    def reset(self, *, seed=None, options=None):
        self.number += 1
        return super().reset(seed=seed, options={"luck": self.number})[0], {"number": self.number}


class Noise(Parcels):
    """Its mean return is 0, whatever is done."""

    def step(self, action):
        return self.show(), self.np_random.normal(), True, False, {}


class Long(Parcels):
    def step(self, action):
        self.cost += 1
        return np.zeros(1, np.float32), float(self.cost == 12_000), self.cost == 12_000, False, {}


def by_the_sign(obs, mask):
    return int(obs[0] > 0)
