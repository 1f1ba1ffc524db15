"""Running a shop, a machine, a network or a store of energy, in their own units."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from tasks.base import MOVES, Task, vector


class Shop(Task):
    """How much to order each day. Money comes in thousands, and Mondays sell the most."""

    observation_space, action_space, limit = Box(0, 60, (2,)), Discrete(7), 70

    def start(self) -> None:
        self.stock = 10

    def observe(self) -> np.ndarray:
        return np.array([self.stock, self.time % 7], np.float32)

    def act(self, action: int) -> tuple[float, bool]:
        sold = min(self.stock, self.np_random.poisson(12 if self.time % 7 == 1 else 4))
        self.stock = min(self.stock - sold + 5 * action, 60)
        return 1000 * sold - 2500 * action - 1500 * bool(action) - 40 * self.stock, False

    def rule(self, obs: np.ndarray) -> int:
        """It orders 20 when the stock may not last."""
        stock, day = obs
        return 4 * int(stock < (20 if day == 6 else 17 if day == 0 else 10))


class Machine(Task):
    """A table of 20 degrees of wear: run the machine, service it or replace it, at large costs."""

    observation_space, action_space, limit = Discrete(20), Discrete(3), 100

    def start(self) -> None:
        self.wear = 0

    def observe(self) -> int:
        return self.wear

    def act(self, action: int) -> tuple[float, bool]:
        if action:
            self.wear = max(self.wear - 4, 0) if action == 1 else 0
            return -30_000 if action == 1 else -70_000, False
        self.wear = min(self.wear + int(self.np_random.integers(3)), 19)
        return -1000 * self.wear, False

    def rule(self, obs: int) -> int:
        return int(obs >= 4)


class Docking(Task):
    """A drifting craft is to come to rest at the origin. Rewards are hundredths."""

    observation_space, action_space, limit = Box(-np.inf, np.inf, (4,)), Discrete(5), 150

    def start(self) -> None:
        self.place, self.speed = self.np_random.uniform(-2, 2, 2), np.zeros(2)

    def observe(self) -> np.ndarray:
        return np.array([*self.place, *self.speed], np.float32)

    def act(self, action: int) -> tuple[float, bool]:
        self.speed = 0.98 * self.speed + (0.15 * MOVES[action] if action < 4 else 0)
        self.place = np.clip(self.place + 0.1 * self.speed, -4, 4)
        return -0.01 * np.hypot(*self.place), False

    def rule(self, obs: np.ndarray) -> int:
        """A spring and a damper."""
        pull = MOVES @ -(obs[:2] + 0.6 * obs[2:])
        return int(pull.argmax()) if pull.max() > 0.05 else 4


class Offloading(Task):
    """A phone runs each job itself, or sends it to an edge server. The cost is the delay."""

    observation_space, action_space, limit = Box(0, np.inf, (5,)), Discrete(2), 100
    speeds, interval = np.array([1e9, 4e9]), 0.25  # cycles a second; seconds between jobs

    def start(self) -> None:
        self.waits = np.zeros(2)
        self.next_job()

    def next_job(self) -> None:
        self.bits, self.cycles, self.rate = self.np_random.uniform(
            (1e5, 1e8, 1e6), (4e6, 1.5e9, 2e7)
        )

    def observe(self) -> np.ndarray:
        return vector(self.bits, self.cycles, self.rate, *self.waits)

    def act(self, action: int) -> tuple[float, bool]:
        self.waits[action] += self.cycles / self.speeds[action]
        delay = self.waits[action] + action * self.bits / self.rate
        self.waits = np.maximum(self.waits - self.interval, 0)
        self.next_job()
        return -delay, False

    def rule(self, obs: np.ndarray) -> int:
        """Where it is done first."""
        bits, cycles, rate, *waits = obs
        return int((waits + cycles / self.speeds + (0, bits / rate)).argmin())


class Trading(Task):
    """Short, flat or long in a price that reverts to 3,000. Each trade has a fee."""

    observation_space, action_space, limit = Box(-np.inf, np.inf, (2,)), Discrete(3), 200

    def start(self) -> None:
        self.price, self.position = self.np_random.normal(3000, 20), 0

    def observe(self) -> np.ndarray:
        return vector(self.price, self.position)

    def act(self, action: int) -> tuple[float, bool]:
        fee, self.position = 2 * abs(action - 1 - self.position), action - 1
        change = 0.1 * (3000 - self.price) + self.np_random.normal(0, 10)
        self.price += change
        return self.position * change - fee, False

    def rule(self, obs: np.ndarray) -> int:
        price, position = obs
        return 2 if price < 2990 else 0 if price > 3010 else int(position) + 1


class Battery(Task):
    """Each hour it sells, rests or buys 25 kWh. Power is cheap at night, and a tenth is lost."""

    observation_space, action_space, limit = Box(-np.inf, np.inf, (3,)), Discrete(3), 168

    def start(self) -> None:
        self.charge = 0
        self.next_price()

    def next_price(self) -> None:
        usual = 0.6 - 0.3 * np.cos(2 * np.pi * (self.time - 4) / 24)
        self.price = usual + self.np_random.normal(0, 0.05)

    def observe(self) -> np.ndarray:
        return vector(self.charge, self.price, self.time % 24)

    def act(self, action: int) -> tuple[float, bool]:
        bought = min(max(25 * (action - 1), -self.charge), 100 - self.charge)
        self.charge += bought
        cost = bought * self.price * (0.9 if bought < 0 else 1)
        self.next_price()
        return -cost, False

    def rule(self, obs: np.ndarray) -> int:
        return 2 if obs[1] < 0.38 else 0 if obs[1] > 0.82 else 1


class Junction(Task):
    """Green for one of two roads. A switch loses a turn, and each waiting car costs 1."""

    observation_space, action_space, limit = Box(0, 40, (5,)), Discrete(2), 120

    def start(self) -> None:
        self.queues, self.green = np.zeros((2, 2), int), 0

    def observe(self) -> np.ndarray:
        return vector(*self.queues.flat, self.green)

    def act(self, action: int) -> tuple[float, bool]:
        if action == self.green:
            self.queues[action] = np.maximum(self.queues[action] - 2, 0)
        arrivals = self.np_random.poisson([(0.8, 0.6), (0.4, 0.3)])
        self.queues, self.green = np.minimum(self.queues + arrivals, 40), action
        return -self.queues.sum(), False

    def rule(self, obs: np.ndarray) -> int:
        """It clears a road before it switches."""
        cars, green = obs[:4].reshape(2, 2).sum(1), int(obs[4])
        return 1 - green if cars[green] <= 1 and cars[1 - green] >= cars[green] + 3 else green


class Dispatch(Task):
    """Which of four waiting jobs a machine takes next. Waiting costs each job's weight a minute."""

    observation_space, action_space, limit = Box(0, 100, (8,)), Discrete(4), 50

    def start(self) -> None:
        self.jobs = np.array([self.new_job() for _ in range(4)])

    def new_job(self) -> np.ndarray:
        return self.np_random.integers((5, 1), (100, 10))  # its minutes, and its weight

    def observe(self) -> np.ndarray:
        return vector(*self.jobs.flat)

    def act(self, action: int) -> tuple[float, bool]:
        cost = self.jobs[action, 0] * self.jobs[:, 1].sum()
        self.jobs[action] = self.new_job()
        return -cost, False

    def rule(self, obs: np.ndarray) -> int:
        """The fewest minutes for its weight."""
        return int((obs[::2] / obs[1::2]).argmin())
