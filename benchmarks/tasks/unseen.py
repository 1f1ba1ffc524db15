"""Tasks that no default may be chosen on. Their rules were set without training on them."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from tasks.base import Task, cells_of, first_move, moved, planes, vector


class Heating(Task):
    """A room is to stay at 294 kelvins, each quarter of an hour, while heat costs money."""

    observation_space, action_space, limit = Box(0, 400, (3,)), Discrete(3), 96

    def start(self) -> None:
        self.inside, self.weather = self.np_random.uniform((288, 268), (296, 285))

    def outside(self) -> float:
        return self.weather - 4 * np.cos(2 * np.pi * self.time / 96)

    def observe(self) -> np.ndarray:
        return vector(self.inside, self.outside(), self.time)

    def act(self, action: int) -> tuple[float, bool]:
        leak = 0.04 * (self.outside() - self.inside) + self.np_random.normal(0, 0.1)
        self.inside += leak + 0.75 * action
        return -0.2 * action - abs(self.inside - 294), False

    def rule(self, obs: np.ndarray) -> int:
        """The heat that comes nearest in one step."""
        inside, outside, _ = obs
        return int(np.clip(round((294 - inside + 0.04 * (inside - outside)) / 0.75), 0, 2))


class Admission(Task):
    """Ten servers, and requests that pay 1, 2, 4 or 8. To take one may block a better one."""

    observation_space, action_space, limit = Box(0, 10, (2,)), Discrete(2), 300

    def start(self) -> None:
        self.free, self.offer = 10, 1

    def observe(self) -> np.ndarray:
        return vector(self.free, self.offer)

    def act(self, action: int) -> tuple[float, bool]:
        taken = min(action, self.free)
        paid, self.free = taken * self.offer, self.free - taken
        self.free += self.np_random.binomial(10 - self.free, 0.05)
        self.offer = 2 ** self.np_random.integers(4)
        return paid, False

    def rule(self, obs: np.ndarray) -> int:
        free, offer = obs
        return int(free > {1: 8, 2: 5, 4: 1, 8: 0}[int(offer)])


class Pricing(Task):
    """Sixty days to sell 100 seats, at one of six prices. What is left is lost."""

    observation_space, action_space, limit = Box(0, 100, (2,)), Discrete(6), 60
    prices = np.arange(200, 1400, 200)
    demands = 9 * np.exp(-prices / 400)

    def start(self) -> None:
        self.seats = 100

    def observe(self) -> np.ndarray:
        return vector(self.seats, 60 - self.time)

    def act(self, action: int) -> tuple[float, bool]:
        sold = min(self.seats, self.np_random.poisson(self.demands[action]))
        self.seats -= sold
        return sold * self.prices[action], self.time == 60 or not self.seats

    def rule(self, obs: np.ndarray) -> int:
        """The price that would just sell out, and never the lowest."""
        return max(1, int(np.abs(self.demands - obs[0] / obs[1]).argmin()))


class Irrigation(Task):
    """Water is paid for at once. The crop, which dry or sodden days stunt, pays after 50."""

    observation_space, action_space, limit = Box(0, 200, (3,)), Discrete(3), 50

    def start(self) -> None:
        self.moisture, self.growth = self.np_random.uniform(40, 90), 0.0

    def observe(self) -> np.ndarray:
        return vector(self.moisture, self.growth, self.time)

    def act(self, action: int) -> tuple[float, bool]:
        rain = self.np_random.exponential(15) * (self.np_random.random() < 0.15)
        self.moisture = min(0.9 * self.moisture + rain + 12 * action, 200)
        self.growth += np.exp(-(((self.moisture - 70) / 25) ** 2))
        return 20 * self.growth * (self.time == 50) - 6 * action, self.time == 50

    def rule(self, obs: np.ndarray) -> int:
        return 2 if obs[0] < 48 else int(obs[0] < 65)


class Lanes(Task):
    """A road of 5 lanes, seen 8 rows ahead. A row passed is worth 1, and a crash ends the drive."""

    observation_space, action_space, limit = Box(0, 1, (2, 8, 5)), Discrete(3), 100

    def start(self) -> None:
        self.cars, self.lane = np.zeros((8, 5), bool), 2

    def observe(self) -> np.ndarray:
        own = np.zeros((8, 5))
        own[7, self.lane] = 1
        return np.array([self.cars, own], np.float32)

    def act(self, action: int) -> tuple[float, bool]:
        self.lane = min(max(self.lane + action - 1, 0), 4)
        self.cars = np.vstack([self.np_random.random(5) < 0.2, self.cars[:-1]])
        crashed = self.cars[7, self.lane]
        return not crashed, crashed

    def rule(self, obs: np.ndarray) -> int:
        """Into the lane that is free for longest."""
        room = np.cumprod(1 - obs[0, 6::-1], 0).sum(0)
        lanes = np.clip(obs[1, 7].argmax() + np.array([0, -1, 1]), 0, 4)
        return (1, 0, 2)[room[lanes].argmax()]


class Courier(Task):
    """Parcels turn up one by one on a new map of 7 by 7 cells. Each pays 5; a bump costs 1."""

    observation_space, action_space, limit = Box(0, 1, (3, 7, 7)), Discrete(4), 50

    def start(self) -> None:
        pillars = [(row, column) for row in (1, 3, 5) for column in (1, 3, 5)]
        self.walls = [cell for cell in pillars if self.np_random.random() < 0.6]
        self.free = [cell for cell in np.ndindex(7, 7) if cell not in self.walls]
        self.place = self.other_cell(None)
        self.parcel = self.other_cell(self.place)

    def other_cell(self, taken: object) -> tuple[int, int]:
        cells = [cell for cell in self.free if cell != taken]
        return cells[self.np_random.integers(len(cells))]

    def observe(self) -> np.ndarray:
        return planes(7, [self.place], [self.parcel], self.walls)

    def act(self, action: int) -> tuple[float, bool]:
        if (onward := moved(self.place, action)) not in self.free:
            return -1, False
        self.place, found = onward, onward == self.parcel
        if found:
            self.parcel = self.other_cell(onward)
        return 5 * found, False

    def rule(self, obs: np.ndarray) -> int:
        return first_move(cells_of(obs[0])[0], cells_of(obs[1]), cells_of(obs[2] == 0))
