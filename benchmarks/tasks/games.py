"""Games on boards and in mazes."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from tasks.base import MOVES, Task, cells_of, first_move, moved, planes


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
        return planes(8, self.body[:1], self.body[1:], [self.food])

    def act(self, action: int) -> tuple[float, bool]:
        head = moved(self.body[0], action)
        if head in self.body or not 0 <= min(head) <= max(head) < 8:
            return -1, True
        self.body.insert(0, head)
        if head != self.food:
            self.body.pop()
            return 0, False
        self.place_food()
        return 1, False

    def rule(self, obs: np.ndarray) -> int:
        """The safe move that comes nearest to the food."""
        (head,), body, (food,) = map(cells_of, obs)
        onward = [moved(head, move) for move in range(4)]
        unsafe = [cell in body or not 0 <= min(cell) <= max(cell) < 8 for cell in onward]
        return int((np.abs(np.subtract(onward, food)).sum(1) + 99 * np.array(unsafe)).argmin())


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

    def rule(self, obs: np.ndarray) -> int:
        return 1 + int(np.sign(obs[:9].sum(0).argmax() - obs[9].argmax()))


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

    def rule(self, obs: np.ndarray) -> int:
        """To the nearest coin, around the traps."""
        place, coins, traps = obs.transpose(2, 0, 1)
        return first_move(cells_of(place)[0], cells_of(coins), cells_of(traps == 0))


class CodedGather(Gather):
    """Its one plane has 1 for the player, 2 for a coin and 3 for a trap."""

    observation_space = Box(0, 3, (6, 6), np.int64)

    def observe(self) -> np.ndarray:
        return (super().observe() * (1, 2, 3)).max(2)

    def rule(self, obs: np.ndarray) -> int:
        return super().rule(obs[..., None] == (1, 2, 3))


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

    def rule(self, obs: np.ndarray) -> int:
        row, _, key = obs
        return (2 if row < 6 else 1) if key else (0 if row > 0 else 3)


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

    def rule(self, obs: int) -> int:
        free = {cell for cell in np.ndindex(11, 11) if 5 not in cell or cell in self.doors}
        return first_move(divmod(int(obs), 11), [(9, 9)], free)
