"""What the hand-written tasks have in common."""

from collections.abc import Callable, Container
from typing import Any

import gymnasium
import numpy as np

Cell = tuple[int, int]
Step = tuple[Any, float, bool, bool, dict]
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


class Task(gymnasium.Env):
    """A subclass has `start`, `observe`, and `act`, which gives the reward and whether it ends.

    Its `rule` is the policy to match, and sees only the observation.
    """

    limit: int
    rule: Callable[[Any], int]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.time = 0
        self.start()
        return self.observe(), {}

    def step(self, action: int) -> Step:
        self.time += 1
        reward, ended = self.act(int(action))
        return self.observe(), float(reward), bool(ended), self.time >= self.limit, {}


def vector(*numbers: float) -> np.ndarray:
    return np.array(numbers, np.float32)


def planes(size: int, *groups: Any) -> np.ndarray:
    """A square plane for each group of cells."""
    board = np.zeros((len(groups), size, size), np.float32)
    for plane, cells in zip(board, groups):
        for cell in cells:
            plane[cell] = 1
    return board


def cells_of(plane: np.ndarray) -> list[Cell]:
    return [*map(tuple, np.argwhere(plane).tolist())]


def moved(cell: Cell, move: int) -> Cell:
    return tuple((cell + MOVES[move]).tolist())


def first_move(start: Cell, goals: Container[Cell], free: Container[Cell]) -> int:
    """Of a shortest way to a goal over free cells. Without one, toward the farthest free cell."""
    moves, queue = {start: 0}, [start]
    for cell in queue:
        for move in range(4):
            if (onward := moved(cell, move)) in free and onward not in moves:
                moves[onward] = move if cell == start else moves[cell]
                if onward in goals:
                    return moves[onward]
                queue.append(onward)
    return moves[queue[-1]]
