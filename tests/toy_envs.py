"""Small environments whose right answers can be worked out by hand. None imports Paddle."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """Shows start, start + 1, ... for `length` steps, then terminates or is truncated.

    `rewards` are paid in turn, running on from one episode into the next.
    """

    def __init__(self, length=3, start=0, end="terminated", rewards=(1.0,), first_action=0):
        self.observation_space = spaces.Box(-1e6, 1e6, (1,), np.float32)
        self.action_space = spaces.Discrete(3, start=first_action)
        self.length, self.start, self.end, self.rewards = length, start, end, rewards
        self.actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), self.info()

    def step(self, action):
        assert action in self.action_space
        assert self.time < self.length, "stepped past the end of an episode"
        reward = self.rewards[len(self.actions) % len(self.rewards)]
        self.actions.append(int(action))
        self.time += 1
        over = self.time == self.length
        ends = over and self.end != "truncated", over and self.end != "terminated"
        return self.observe(), reward, *ends, self.info()

    def observe(self):
        return np.array([self.start + self.time], np.float32)

    def info(self):
        return {}


class InPlace(Counter):
    """Hands out one array again and again."""

    def __init__(self, **options):
        super().__init__(**options)
        self.array = np.zeros(1, np.float32)

    def observe(self):
        self.array[:] = super().observe()
        return self.array


class Masked(Counter):
    """Forbids action `time % 3`, and every action once the episode is over."""

    def step(self, action):
        assert self.info()["action_mask"][action], "an illegal action was taken"
        return super().step(action)

    def info(self):
        legal = (np.arange(3) != self.time % 3) & (self.time < self.length)
        return {"action_mask": legal.astype(np.int8)}


class Lives(Counter):
    """Three lives, which last two steps and pay 10 each."""

    def __init__(self):
        super().__init__(length=6, rewards=(10.0, 0.0))

    def info(self):
        return {"lives": 3 - self.time // 2}


class Drifting(Counter):
    """Its episodes do not follow from their seeds: each starts higher than the last."""

    def reset(self, *, seed=None, options=None):
        self.start += 100
        return super().reset(seed=seed)


class Samples(gymnasium.Env):
    """Seeded samples of any observation space, in episodes of `length` steps."""

    def __init__(self, space, length=10):
        self.observation_space, self.action_space = space, spaces.Discrete(2)
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.time += 1
        return self.observation_space.sample(), float(action), self.time == self.length, False, {}


class Film(Counter):
    """Counts in flat grey frames. Each episode starts 10 higher than the last."""

    def __init__(self, shape=(48, 48), **options):
        super().__init__(**options)
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        self.start += 10
        return super().reset(seed=seed)

    def observe(self):
        return np.full(self.observation_space.shape, (self.start + self.time) % 256, np.uint8)


class Spot(gymnasium.Env):
    """A bright spot lies in one of four columns, and naming it pays 1. Ten spots an episode."""

    def __init__(self, side=12):
        self.observation_space = spaces.Box(0, 255, (side, side), np.uint8)
        self.action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.draw(), {}

    def step(self, action):
        reward = float(action == self.column)
        self.time += 1
        return self.draw(), reward, self.time == 10, False, {}

    def draw(self):
        side = self.observation_space.shape[0]
        size = side // 4
        row, self.column = self.np_random.integers(4, size=2)
        image = self.np_random.integers(40, size=(side, side), dtype=np.uint8)
        image[row * size : (row + 1) * size, self.column * size : (self.column + 1) * size] = 255
        return image


class Prices(gymnasium.Env):
    """Two prices near `level`. Naming the higher one pays `pay`. Ten pairs an episode."""

    def __init__(self, level=0.0, spread=1.0, pay=1.0):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = spaces.Discrete(2)
        self.level, self.spread, self.pay = level, spread, pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.right = 0
        return self.draw(), {}

    def step(self, action):
        right = action == self.answer
        self.time, self.right = self.time + 1, self.right + right
        info = {"right": self.right, "word": "text"} | ({"early": 7} if self.time == 3 else {})
        return self.draw(), self.pay * right, self.time == 10, False, info

    def draw(self):
        prices = self.np_random.normal(self.level, self.spread, 2).astype(np.float32)
        self.answer = prices.argmax()
        return prices


class Cell(Prices):
    """One cell of a small image of small numbers names the right action."""

    def __init__(self, dtype="uint8", high=10):
        super().__init__()
        self.observation_space = spaces.Box(0, high, (7, 7, 3), dtype)

    def draw(self):
        image = np.full((7, 7, 3), 2, self.observation_space.dtype)
        self.answer = self.np_random.integers(2)
        image[3, 3, 0] = 4 + 4 * self.answer
        return image


class Camera(Prices):
    """The right action is the bright side of the image, or the other if `position` is negative."""

    def __init__(self):
        super().__init__()
        camera = spaces.Box(0, 255, (12, 12, 3), np.uint8)
        parts = {"camera": camera, "position": spaces.Box(-1, 1, (1,)), "gear": spaces.Discrete(3)}
        self.observation_space = spaces.Dict(parts)

    def draw(self):
        image = self.np_random.integers(30, size=(12, 12, 3), dtype=np.uint8)
        side, flipped = self.np_random.integers(2, size=2)
        image[:, 6 * side : 6 * side + 6] += 200
        self.answer = side ^ flipped
        return {"camera": image, "position": np.float32([1 - 2 * flipped]), "gear": self.time % 3}


class MaskInObservation(Masked):
    def __init__(self, mask_space=None):
        super().__init__(length=7)
        mask = mask_space or spaces.Box(0, 1, (3,), np.int8)
        self.observation_space = spaces.Dict(action_mask=mask, time=self.observation_space)

    def observe(self):
        return {"time": super().observe(), **Masked.info(self)}

    def reset(self, **options):
        return super().reset(**options)[0], {}

    def step(self, action):
        return *super().step(action)[:4], {}


class MaskByMethod(MaskInObservation):
    def __init__(self):
        Masked.__init__(self, length=7)

    observe = Counter.observe

    def action_masks(self):
        return list(self.info()["action_mask"] > 0)


class OneLegalAction(Counter):
    def __init__(self, legal, announced):
        super().__init__(length=9)
        self.legal, self.announced = legal, announced

    def step(self, action):
        assert action == self.legal
        return super().step(action)

    def info(self):
        return {"action_mask": np.arange(3) == self.legal} if self.announced else {}


def normalized_prices():
    return gymnasium.wrappers.NormalizeObservation(Prices(level=3000.0, spread=10.0))


class Reporting(Prices):
    """It notes each opening and closing in a file."""

    def __init__(self, book):
        super().__init__()
        self.book, self.metadata = book, {"render_modes": ["rgb_array"]}
        self.note("opened")

    def render(self):
        return np.zeros((4, 4, 3), np.uint8)

    def close(self):
        self.note("closed")

    def note(self, word):
        with open(self.book, "a") as file:
            print(word, file=file)
