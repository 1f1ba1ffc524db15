"""Transitions on their way from a source to a learner."""

from typing import Any

from parl_dqn.memory.transitions import Columns, Transitions


class TransitionQueue:
    """Rows are put in, released as steps of the run, and then taken out together.

    A run can thus stop between the rows of one vector step.
    """

    def __init__(self) -> None:
        self.columns = Columns(0)
        self._taken = self._released = self._end = 0
        self._last_view: tuple[Any, Any] = None, None

    def __len__(self) -> int:
        """The rows that are not released yet."""
        return self._end - self._released

    def put(self, rows: Transitions) -> None:
        self.reserve(len(rows.action))
        self.columns.write(self._end - len(rows.action), self._end, rows._asdict())

    def reserve(self, count: int) -> int:
        """Adds that many rows, for the caller to fill in `columns`, and returns the first."""
        if self._taken == self._end:
            self._taken = self._released = self._end = 0
        if self._end + count > self.columns.capacity:
            kept, shift = self.columns.read(slice(self._taken, self._end)), self._taken
            self._taken, self._released, self._end = 0, self._released - shift, self._end - shift
            if self.columns.capacity < 2 * (self._end + count):
                self.columns, self._last_view = Columns(4 * (self._end + count)), (None, None)
            self.columns.write(0, self._end, kept)
        self._end += count
        return self._end - count

    def add_to_last(self, name: str, values: Any) -> None:
        """Fills that column of the rows that were put in last."""
        self.columns.write(self._end - len(values), self._end, {name: values})

    def release(self, limit: int) -> int:
        count = min(limit, self._end - self._released)
        self._released += count
        return count

    def take(self) -> Transitions:
        """The released rows, as views that last until more are put in."""
        key = self._taken, self._released, len(self.columns)
        if key != self._last_view[0]:  # it seldom is, and a view of each column takes a while
            self._last_view = key, Transitions(**self.columns.read(slice(*key[:2])))
        self._taken = self._released
        return self._last_view[1]

    def state_dict(self) -> dict[str, Any]:
        return self.columns.read(slice(self._released, self._end)) if len(self) else {}

    def __getstate__(self) -> dict[str, Any]:
        """Copying turns a view into an array of its own."""
        return {**vars(self), "_last_view": (None, None)}
