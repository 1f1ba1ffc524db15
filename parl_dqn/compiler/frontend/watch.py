"""Knowing when no user's code can have run, so that most guards need no second look."""

from collections.abc import Iterator
from contextlib import contextmanager

_UPDATES_IN_A_PERIOD = 64  # another thread's changes are seen this late at most


class Watch:
    """Guards that held once in a `period` hold throughout it. None: anything may have changed."""

    def __init__(self) -> None:
        self.period: object = None
        self.in_paddle = 0
        self._alone, self._updates = False, 0

    @contextmanager
    def left_alone(self, alone: bool) -> Iterator[None]:
        """With `alone`, the caller promises that only library code runs between its calls."""
        before, self._alone = self._alone, alone
        self._begin_period()
        try:
            yield
        finally:
            self._alone = before
            self._begin_period()

    @contextmanager
    def paddle_runs(self) -> Iterator[None]:
        """For calls of the code itself, which may be a user's."""
        self.in_paddle += 1
        self._begin_period()
        try:
            yield
        finally:
            self.in_paddle -= 1
            self._begin_period()

    def count_update(self) -> None:
        self._updates += 1
        if self._updates % _UPDATES_IN_A_PERIOD == 0:
            self._begin_period()

    def _begin_period(self) -> None:
        self.period = object() if self._alone and not self.in_paddle else None
