"""Small environments without presets, as unlike each other as those that users bring.

`TUNED_ON` are those that the defaults were chosen on, and `HELD_OUT` had no part in that.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TimeLimit, TransformAction, TransformReward

Step = tuple[Any, float, bool, bool, dict]
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


class Task(gymnasium.Env):
    """A subclass has `start`, `observe`, and `act`, which gives the reward and whether it ends."""

    limit: int

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.time = 0
        self.start()
        return self.observe(), {}

    def step(self, action: int) -> Step:
        self.time += 1
        reward, ended = self.act(action)
        return self.observe(), float(reward), bool(ended), self.time >= self.limit, {}


class GridSnake(Task):
    """Snake seen from above, on 8 by 8 cells. Food is worth 1, and a crash -1."""

    observation_space, action_space, limit = Box(0, 1, (3, 8, 8)), Discrete(4), 200

    def start(self) -> None:
        self.body = [(4, 4), (4, 3)]
        self.place_food()

    def place_food(self) -> None:
        self.food = self.body[0]
        while self.food in self.body:
            self.food = divmod(int(self.np_random.integers(64)), 8)

    def observe(self) -> np.ndarray:
        board = np.zeros((3, 8, 8), np.float32)
        for plane, cells in zip(board, (self.body[:1], self.body[1:], [self.food])):
            for cell in cells:
                plane[cell] = 1
        return board

    def act(self, action: int) -> tuple[float, bool]:
        head = tuple((self.body[0] + MOVES[action]).tolist())
        if head in self.body or not 0 <= min(head) <= max(head) < 8:
            return -1, True
        self.body.insert(0, head)
        if head != self.food:
            self.body.pop()
            return 0, False
        self.place_food()
        return 1, False


class Catch(Task):
    """A paddle is to be under a ball that falls ten rows."""

    observation_space, action_space, limit = Box(0, 1, (10, 7)), Discrete(3), 10

    def start(self) -> None:
        self.ball, self.paddle = self.np_random.integers(7), 3

    def observe(self) -> np.ndarray:
        board = np.zeros((10, 7), np.float32)
        board[self.time, self.ball] = board[9, self.paddle] = 1
        return board

    def act(self, action: int) -> tuple[float, bool]:
        self.paddle = min(max(self.paddle + action - 1, 0), 6)
        return (0, False) if self.time < 9 else (1 if self.paddle == self.ball else -1, True)


class KeyAndDoor(Task):
    """The only reward is at the door, and only with the key from the opposite corner."""

    observation_space, action_space, limit = Box(0, 6, (3,)), Discrete(4), 100

    def start(self) -> None:
        self.place, self.key = self.np_random.integers(2, 5, 2), False

    def observe(self) -> np.ndarray:
        return np.array([*self.place, self.key], np.float32)

    def act(self, action: int) -> tuple[float, bool]:
        self.place = np.clip(self.place + MOVES[action], 0, 6)
        self.key |= not self.place.any()
        out = self.key and self.place.min() == 6
        return out, out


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


class Gather(Task):
    """Coins and traps on 6 by 6 cells, anew in each episode."""

    observation_space, action_space, limit = Box(0, 1, (6, 6, 3), np.uint8), Discrete(4), 40

    def start(self) -> None:
        cells = [divmod(cell, 6) for cell in self.np_random.permutation(36).tolist()]
        self.place, self.coins, self.traps = cells[0], set(cells[1:7]), set(cells[7:10])

    def observe(self) -> np.ndarray:
        board = np.zeros((6, 6, 3), np.uint8)
        for plane, cells in enumerate(([self.place], self.coins, self.traps)):
            for cell in cells:
                board[cell][plane] = 1
        return board

    def act(self, action: int) -> tuple[float, bool]:
        self.place = tuple(np.clip(self.place + MOVES[action], 0, 5).tolist())
        if self.place in self.traps:
            return -10, True
        found = self.place in self.coins
        self.coins.discard(self.place)
        return 10 * found, not self.coins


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


class Rooms(Task):
    """Four rooms of 5 by 5 cells, with a door between neighbours and one goal."""

    observation_space, action_space, limit = Discrete(121), Discrete(4), 100
    doors = (5, 2), (5, 8), (2, 5), (8, 5)

    def start(self) -> None:
        self.place = (5, 5)
        while 5 in self.place or self.place == (9, 9):
            self.place = divmod(int(self.np_random.integers(121)), 11)

    def observe(self) -> int:
        return 11 * self.place[0] + self.place[1]

    def act(self, action: int) -> tuple[float, bool]:
        place = tuple(np.clip(self.place + MOVES[action], 0, 10).tolist())
        if 5 not in place or place in self.doors:
            self.place = place
        return self.place == (9, 9), self.place == (9, 9)


def pendulum() -> gymnasium.Env:
    torques = np.linspace(-2, 2, 5, dtype=np.float32)[:, None]
    return TransformAction(gymnasium.make("Pendulum-v1"), torques.__getitem__, Discrete(5))


def cliff() -> gymnasium.Env:
    return TimeLimit(gymnasium.make("CliffWalking-v1"), 200)


def tiny_cartpole() -> gymnasium.Env:
    return TransformReward(gymnasium.make("CartPole-v1"), lambda reward: reward / 1000)


TUNED_ON = {
    "Snake on a grid": GridSnake,
    "Catch": Catch,
    "Key and door": KeyAndDoor,
    "Shop": Shop,
    "Blackjack": lambda: gymnasium.make("Blackjack-v1"),
    "CliffWalking": cliff,
    "FrozenLake 8x8": lambda: gymnasium.make("FrozenLake8x8-v1"),
    "Pendulum, 5 torques": pendulum,
    "CartPole, rewards / 1000": tiny_cartpole,
    "Acrobot": lambda: gymnasium.make("Acrobot-v1"),
    "LunarLander": lambda: gymnasium.make("LunarLander-v3"),
}
HELD_OUT = {"Gather": Gather, "Machine": Machine, "Docking": Docking, "Rooms": Rooms}
