"""The one record in which experience moves: named columns, with a row for each step."""

from typing import Any, NamedTuple

import numpy as np

from parl_dqn._common import info_keys as keys

Rows = dict[str, np.ndarray]  # arrays [N, ...] by the names below


class Column(NamedTuple):
    dtype: Any  # None: the task's
    default: Any = 0  # in a row that came without it
    from_last: bool = False  # whether a window takes it from its last step, and not its first
    summed: bool = False  # or else sums it over its steps, as it does the reward
    stored: bool = True  # a stored column also reaches the hooks, as an attribute of `Batch`
    info: str | None = None  # the key of a step's `info` that a source fills it from


COLUMNS = {
    "obs": Column(None),  # encoded for the model
    "next_obs": Column(None, from_last=True),
    "action": Column(np.int32),  # from 0; a vector, if there are branches
    "reward": Column(np.float32),
    "terminal": Column(bool, False, from_last=True),  # a time limit is not terminal
    "steps": Column(np.int32, 1),  # above 1 if the reward came already summed
    "next_mask": Column(bool, True, from_last=True),  # true where an action is legal
    "state": Column(np.float32),  # a recurrent model's, before it saw `obs`
    "opponent_next": Column(bool, False, info=keys.OPPONENT_NEXT),  # the other player sees next_obs
    # A team's. The first three have an entry for each agent.
    "agent_rewards": Column(np.float32, summed=True, info=keys.AGENT_REWARDS),
    "present": Column(bool, True, info=keys.PRESENT),  # whether it acted
    "next_present": Column(bool, True, True, info=keys.NEXT_PRESENT),  # whether rewards may follow
    "ends_window": Column(bool, False, info=keys.ENDS_WINDOW),  # an agent has left or joined
    "team_state": Column(np.float32, info=keys.TEAM_STATE),
    "next_team_state": Column(np.float32, from_last=True, info=keys.NEXT_TEAM_STATE),
    # The links: the slots of the neighbours in the episode.
    "next": Column(np.int32, -1),
    "previous": Column(np.int32, -1),
    "env": Column(np.int32, stored=False),
    "length": Column(np.int64, stored=False),  # of the episode, with this step
    "score": Column(np.float64, stored=False),  # likewise
    "ended": Column(bool, False, stored=False),  # terminated or truncated
    "life_lost": Column(bool, False, stored=False),
    "priority": Column(np.float32, stored=False),  # a first |TD error|, from an actor
}


class Table(dict[str, np.ndarray]):
    """Columns of `capacity` rows. Each is made when it is first written."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity

    def add(self, name: str, shape: tuple[int, ...] = (), dtype: Any = None) -> None:
        column = COLUMNS[name]
        self[name] = np.zeros((self.capacity, *shape), column.dtype or dtype)
        if column.default:  # zeros take no RAM until they are written
            self[name].fill(column.default)

    def write(self, start: int, stop: int, rows: Rows) -> None:
        """Columns that `rows` lacks get their defaults."""
        for name in rows.keys() - self.keys():
            self.add(name, rows[name].shape[1:], rows[name].dtype)
        for name, column in self.items():
            column[start:stop] = rows[name] if name in rows else COLUMNS[name].default


def select(rows: Rows, index: Any) -> Rows:
    return {name: column[index] for name, column in rows.items()}
