"""A user's own numbers, summed by name until a run takes their means."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError

_muted = ContextVar("muted", default=False)


class Means(dict[str, list[float]]):
    """A sum and a count for each name."""

    def add(self, name: str, total: float, count: float = 1) -> None:
        if not _muted.get():
            before = self.get(name, (0.0, 0))
            self[name] = [before[0] + total, before[1] + count]


def is_muted() -> bool:
    return _muted.get()


@contextmanager
def muted() -> Iterator[None]:
    """For code that is run only to check or to export it."""
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)


def mean_to_log(name: Any, value: Any) -> float | None:
    """None while logging is muted."""
    column_name("log", name)
    try:
        return None if is_muted() else float(np.mean(np.asarray(value), dtype=float))
    except (TypeError, ValueError):
        raise InputError(f"log: {name} must be numbers, not {value!r:.60}") from None


def column_name(setting: str, name: Any) -> str:
    """One that no spreadsheet can take for a formula, or for two cells."""
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w./ -]{0,79}", name)):
        raise InputError(f"{setting}: a name has letters, digits and _ . / -, not {name!r:.60}")
    return name
