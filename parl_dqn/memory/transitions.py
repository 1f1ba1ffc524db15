"""The one record in which experience moves, and room to keep its columns in."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

Column = Any  # an array [N, ...], or None where the record lacks that column


class Transitions(NamedTuple):
    """N transitions. Observations are encoded for the model, and actions count from 0."""

    obs: np.ndarray
    action: np.ndarray  # [N], or [N, branches]
    reward: np.ndarray  # the discounted sum over `steps`
    next_obs: np.ndarray
    terminal: np.ndarray  # nothing follows `next_obs`; a time limit is not terminal
    steps: np.ndarray
    next_mask: Column = None  # [N, A], true where an action is legal
    priority: Column = None  # a first |TD error|
    # Of the episode, after the transition's first step:
    length: Column = None
    score: Column = None  # the sum of its raw rewards
    ended: Column = None  # terminated or truncated
    # Only on raw steps, which are still to be summed into n-step returns:
    env: Column = None  # the index of the environment
    life_lost: Column = None
    # Kept in the memory too:
    state: Column = None  # a recurrent model's, before it saw `obs`
    opponent_next: Column = None  # in a game, whether `next_obs` is the other player's

    def select(self, rows: Any) -> "Transitions":
        columns: list[Any] = [None if column is None else column[rows] for column in self]
        return Transitions(*columns)


# The optional columns that a memory keeps, and the value in a row that came without one.
EXTRAS = {"next_mask": True, "state": 0, "opponent_next": False}
# What an n-step transition takes from its last step. All else is from its first.
FROM_LAST_STEP = ("next_obs", "terminal", "next_mask")


def blank_steps(
    count: int, shape: tuple[int, ...], dtype: np.dtype, action_shape: tuple[int, ...] = ()
) -> Transitions:
    """Raw steps, with the dtype that each column has in every source."""
    obs, flag = np.zeros((count, *shape), dtype), np.zeros(count, bool)
    whole, real = np.zeros(count, np.int64), np.zeros(count)
    episode = {"length": whole, "score": real, "ended": flag, "env": whole, "life_lost": flag}
    action = np.zeros((count, *action_shape), np.int64)
    return Transitions(obs, action, real, obs, flag, whole + 1, **episode)


class Columns(dict[str, np.ndarray]):
    """Arrays of `capacity` rows, by name. Each is made when it is first written."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity

    def write(self, start: int, stop: int, given: Mapping[str, Column]) -> None:
        for name, values in given.items():
            if name in self:
                self[name][start:stop] = EXTRAS.get(name, 0) if values is None else values
            elif values is not None:
                shape = self.capacity, *values.shape[1:]
                self[name] = np.full(shape, EXTRAS.get(name, 0), values.dtype)
                self[name][start:stop] = values

    def read(self, rows: Any) -> dict[str, np.ndarray]:
        return {name: column[rows] for name, column in self.items()}
