"""The steps that a memory holds. Ids count up from 0, and `id % capacity` is a step's slot."""

from typing import Any

import numpy as np

from parl_dqn._common.arrays import require_like
from parl_dqn._common.errors import InputError, whole_number
from parl_dqn.memory.link_kernels import link_steps
from parl_dqn.memory.record import COLUMNS, Rows, Table, select
from parl_dqn.memory.storage import Storage

USUAL = "action", "reward", "terminal", "steps", "next"
_NO_LINKS = np.zeros(0, COLUMNS["previous"].dtype)


class Ring:
    """`storage` has the observations, once their `shape` and `dtype` are known."""

    storage: Storage

    def __init__(self, capacity: int) -> None:
        self.capacity, self.columns = capacity, Table(capacity)
        self.shape: tuple[int, ...] | None = None
        self.dtype: np.dtype | None = None
        self.first = self.end = 0  # the ids that are stored
        self.used = 0  # slots that have ever been written
        self.pinned = 0  # the first slots, which hold logged data for good
        self.identity = object()  # another one, once ids have come to mean other steps
        for name in USUAL:
            self.columns.add(name)

    @property
    def ids(self) -> range:
        return range(self.first, self.end)

    def ids_at(self, slots: np.ndarray) -> np.ndarray:
        return self.first + (slots.astype(np.int64) - self.first) % self.capacity

    def room(self) -> int:
        """How many rows `put` can take at once."""
        if self.pinned and self.end % self.capacity == 0:
            if self.pinned == self.capacity:
                raise InputError("the memory is full of logged data, and has no room for new steps")
            self.end += self.pinned  # they take the next ids, as if they had been stored again
            self.first = self.end - self.capacity
        return self.capacity - self.end % self.capacity

    def put(self, rows: Rows, last_ids: np.ndarray | None) -> range:
        """Returns their ids. With `last_ids`, they are linked to their environments' last steps."""
        columns, slot = self.columns, self.end % self.capacity
        stop = slot + len(rows["obs"])
        self.storage.put(slot, rows["obs"], rows["next_obs"])
        for name, column in columns.items():
            column[slot:stop] = rows[name] if name in rows else COLUMNS[name].default
        ids = range(self.end, self.end + stop - slot)
        self.end = ids.stop
        if ids.stop - self.capacity > self.first:
            self.first = ids.stop - self.capacity
        if stop > self.used:
            self.used = stop
        if last_ids is not None:
            links = columns["next"], columns.get("previous", _NO_LINKS)
            link_steps(rows["env"], rows["length"], last_ids, ids.start, self.first, *links)
        return ids

    def clear(self) -> None:
        # Ids go on counting, so that one drawn before is never mistaken for a new step.
        self.first = self.end = -(-self.end // self.capacity) * self.capacity
        self.used = self.pinned = 0

    def state_dict(self) -> dict[str, Any]:
        return {
            **{"first": self.first, "end": self.end, "pinned": self.pinned},
            "columns": select(self.columns, slice(self.used)),
            "storage": None if self.dtype is None else self.storage.state_dict(self.used),
        }

    def check_state_dict(self, state: dict[str, Any], storage: Storage | None) -> None:
        """Compiled code follows the counters and the links unchecked."""
        saved, used = state["columns"], len(state["columns"]["action"])
        first, end = (whole_number(f"the memory's {k}", state[k], 0) for k in ("first", "end"))
        if not 0 <= end - first <= used <= self.capacity or end >= 2**62:
            raise InputError("the memory's counters do not match its rows")
        whole_number("the memory's pinned rows", state["pinned"], 0, used)
        for name in {*saved, *USUAL}:
            like = saved[name] if name == "action" else self.columns.get(name, saved[name])
            shape = used, *like.shape[1:]
            require_like(f"the memory's {name}", saved[name], shape, np.dtype(COLUMNS[name].dtype))
            if name in ("next", "previous") and (saved[name] >= used).any():
                raise InputError("the memory's links lead to steps that it does not have")
        if storage is not None and (used or state["storage"] is not None):
            storage.check_state_dict(state["storage"], used)
        elif used:
            raise InputError("the memory's steps have no observations")

    def load_state_dict(self, state: dict[str, Any]) -> None:
        saved, self.identity = state["columns"], object()
        self.first, self.end, self.pinned = state["first"], state["end"], state["pinned"]
        self.used = len(saved["action"])
        if state["storage"] is not None:
            self.storage.load_state_dict(state["storage"])
        self.columns.pop("next_mask", None)
        self.columns.add("action", saved["action"].shape[1:])
        self.columns.write(0, self.used, saved)
