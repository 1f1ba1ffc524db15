"""The steps that a memory holds. Ids count up from 0, and `id % capacity` is a step's slot."""

from typing import Any

import numpy as np

from parl_dqn._common.arrays import as_matrix, require_like
from parl_dqn._common.errors import InputError, whole_number
from parl_dqn._common.jit import Bound
from parl_dqn.memory.link_kernels import store_steps
from parl_dqn.memory.queue import StepQueue
from parl_dqn.memory.record import COLUMNS, Rows, Table, select
from parl_dqn.memory.storage import Storage

USUAL = "action", "reward", "terminal", "steps", "next"
_NO_PAIRS = np.zeros((0, 2, 0), np.float32)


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
        self.bound: dict[Any, Any] = {}  # to the present arrays, so cleared when one is replaced
        for name in USUAL:
            self.columns.add(name)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "bound": {}}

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

    def kernel_arrays(self) -> tuple[np.ndarray, ...]:
        """The usual columns, three optional ones and the observations. Absent ones are empty."""
        if "arrays" not in self.bound:
            action, *others = (
                self.columns.get(name, np.zeros(0, COLUMNS[name].dtype))
                for name in (*USUAL, "previous", "opponent_next", "ends_window")
            )
            pairs = self.storage.plain_pairs()
            self.bound["arrays"] = as_matrix(action), *others, _NO_PAIRS if pairs is None else pairs
        return self.bound["arrays"]

    def put(self, rows: Rows) -> range:
        """Returns their ids. They get no links."""
        self.storage.put(self.end % self.capacity, rows["obs"], rows["next_obs"])
        self._write(rows, self.columns)
        return self._take_ids(len(rows["obs"]))

    def put_steps(self, rows: Rows, queue: StepQueue, start: int) -> range:
        """`put` for rows that lie in the queue from `start` on. They are linked."""
        bound_to, store, is_plain, others = self.bound.get("store") or self._bind(queue)
        if bound_to is not queue.numbers:
            _, store, is_plain, others = self._bind(queue)
        if not is_plain:
            self.storage.put(self.end % self.capacity, rows["obs"], rows["next_obs"])
        if others:
            self._write(rows, others)
        ids = self._take_ids(len(rows["obs"]))
        store(start, start + len(ids), ids.start, self.first)
        return ids

    def link(self, earlier: int, later: int) -> None:
        self.columns["next"][earlier % self.capacity] = later % self.capacity

    def _bind(self, queue: StepQueue) -> tuple[Any, ...]:
        if queue.action.shape[1:] != self.columns["action"].shape[1:]:
            raise InputError("the memory already holds actions of another form")
        stored = self.kernel_arrays()
        is_plain = len(stored[-1]) > 0
        obs = [as_matrix(x) if is_plain else _NO_PAIRS[:, 0] for x in (queue.obs, queue.next_obs)]
        queued = queue.numbers, as_matrix(queue.action), *obs, queue.last_ids
        store = Bound(store_steps, *queued, stored, like=(0,) * 4)
        others = {name: x for name, x in self.columns.items() if name not in (*USUAL, "previous")}
        self.bound["store"] = queue.numbers, store, is_plain, others
        return self.bound["store"]

    def _write(self, rows: Rows, columns: Rows) -> None:
        slot = self.end % self.capacity
        stop = slot + len(rows["obs"])
        for name, column in columns.items():
            column[slot:stop] = rows[name] if name in rows else COLUMNS[name].default

    def _take_ids(self, count: int) -> range:
        ids, stop = range(self.end, self.end + count), self.end % self.capacity + count
        self.end = ids.stop
        if ids.stop - self.capacity > self.first:
            self.first = ids.stop - self.capacity
        if stop > self.used:
            self.used = stop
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
        self.bound.clear()
        self.used = len(saved["action"])
        if state["storage"] is not None:
            self.storage.load_state_dict(state["storage"])
        self.columns.pop("next_mask", None)
        self.columns.add("action", saved["action"].shape[1:])
        self.columns.write(0, self.used, saved)
