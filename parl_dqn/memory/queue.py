"""Steps on their way from a source to a memory."""

from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError, whole_number
from parl_dqn.memory.record import COLUMNS, Rows, Table, select

# The single numbers of a step lie together, so that compiled code takes them as one argument.
_NUMBERS = "reward", "terminal", "env", "length", "score", "ended"
_STEP = np.dtype([(name, COLUMNS[name].dtype) for name in _NUMBERS], align=True)


class StepQueue:
    """Rows are written, then counted as steps of the run, and then taken out together.

    A run can thus stop between the rows of one vector step. `last_ids` has the id that each
    environment's latest step got, in the memory whose `identity` is `linked_in`.
    """

    def __init__(self, envs: int, obs: np.ndarray, action_shape: tuple[int, ...]) -> None:
        self.envs, self._forms = envs, (obs.shape, obs.dtype, action_shape)
        self.last_ids, self.linked_in = np.full(envs, -1, np.int64), object()
        self.start = self.counted = self.end = 0
        self._allocate(0)

    def _allocate(self, capacity: int) -> None:
        shape, dtype, action_shape = self._forms
        self.numbers, self.optional = np.zeros(capacity, _STEP), Table(capacity)
        self.obs, self.next_obs = (np.zeros((capacity, *shape), dtype) for _ in range(2))
        self.action = np.zeros((capacity, *action_shape), COLUMNS["action"].dtype)
        self.taken: tuple[int, ...] = 0, 0, -1  # where the latest `take` began and ended
        self._views: Rows = {}
        self.recorder: Any = None  # a tracker's kernel, bound to these arrays

    def link_in(self, identity: object) -> None:
        """In another memory, no episode has an earlier step."""
        if self.linked_in is not identity:
            self.last_ids[:], self.linked_in = -1, identity

    def make_room(self, count: int) -> None:
        """For so many rows from `end` on."""
        if self.end + count > len(self.numbers):
            rows, counted = self._read(self.start, self.end), self.counted - self.start
            if len(self.numbers) < 2 * (needed := self.end - self.start + count):
                self._allocate(4 * needed)
            self.start, self.counted, self.end = 0, counted, 0
            self.put(rows)

    def put(self, rows: Rows) -> None:
        self.make_room(count := len(rows["action"]))
        start, self.end = self.end, self.end + count
        usual = self._usual(start, self.end)
        for name, column in usual.items():
            column[...] = rows[name]
        self.optional.write(start, self.end, {n: rows[n] for n in rows.keys() - usual.keys()})

    def take(self) -> Rows:
        """The counted rows, as views that last until more are written."""
        key = self.start, self.counted, len(self.optional)
        if key != self.taken:  # it seldom is, and a view of each column takes a while
            self.taken, self._views = key, self._read(self.start, self.counted)
        self.start = self.counted
        if self.start == self.end:
            self.start = self.counted = self.end = 0
        return self._views

    def _usual(self, start: int, stop: int) -> Rows:
        arrays = {"obs": self.obs, "next_obs": self.next_obs, "action": self.action}
        return select(arrays | {name: self.numbers[name] for name in _NUMBERS}, slice(start, stop))

    def _read(self, start: int, stop: int) -> Rows:
        return self._usual(start, stop) | select(self.optional, slice(start, stop))

    def state_dict(self) -> dict[str, Any]:
        rows = self._read(self.start, self.end) if self.end else {}
        return {"rows": rows, "counted": self.counted - self.start, "last ids": self.last_ids}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """For a new queue."""
        self.last_ids[:] = state["last ids"]
        if state["rows"]:
            if not np.isin(state["rows"]["env"], range(self.envs)).all():
                raise InputError("its episodes do not match its number of environments")
            self.put(state["rows"])
        self.counted = whole_number("its count of steps", state["counted"], 0, self.end)

    def __getstate__(self) -> dict[str, Any]:
        """Copying turns a view into an array of its own."""
        return {**vars(self), "taken": (0, 0, -1)}
