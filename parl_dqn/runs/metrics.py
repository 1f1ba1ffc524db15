"""metrics.csv: one row for each logging period, with means over that period."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import write_text
from parl_dqn.runs.folder import RunFolder

COLUMNS = (
    "step",
    "episodes",
    "return",
    "length",
    "loss",
    "mean_q",
    "epsilon",
    "eval_return",
    "steps_per_second",
    "seconds",
)
Row = dict[str, float | None]  # None where a period had nothing to measure


class Metrics:
    """The rows also travel in the checkpoint, so a resume can neither lose nor double one."""

    def __init__(self, folder: RunFolder, info_keys: Sequence[str] = ()) -> None:
        self._folder = folder
        self._lines = [",".join(COLUMNS) + "\n"]
        self._before: dict[str, Any] = {}  # the running totals at the last row
        self._own: dict[str, str] = {}  # the column of each of the user's numbers
        self._add_columns([f"info:{key}" for key in info_keys])

    @property
    def last_step(self) -> int:
        return self._before.get("step", 0)

    def empty_info_keys(self, keys: Sequence[str]) -> list[str]:
        """Those that have had no value so far."""
        rows = [*csv.DictReader(self._lines)]
        return [key for key in keys if not any(row[self._own[f"info:{key}"]] for row in rows)]

    def write_all(self) -> None:
        write_text(self._folder.metrics, "".join(self._lines))

    def add_row(
        self, agent: Any, totals: dict[str, Any], seconds: float, eval_return: float | None
    ) -> Row:
        history = agent.history
        now = {"step": agent.steps, "episodes": len(history.returns), "seconds": seconds}
        now.update(totals)
        own = now.pop("own", {})  # these sums are of this period alone
        change = {name: value - self._before.get(name, 0) for name, value in now.items()}
        new = slice(self._before.get("episodes", 0), None)
        row: Row = {
            "step": agent.steps,
            "episodes": len(history.returns),
            "return": fmean(history.returns[new]) if change["episodes"] else None,
            "length": fmean(history.lengths[new]) if change["episodes"] else None,
            "loss": _ratio(change["loss"], change["updates"]),
            "mean_q": _ratio(change["best_q"], change["decisions"]),
            "epsilon": _epsilon(agent),
            "eval_return": eval_return,
            "steps_per_second": _ratio(change["step"], change["seconds"]),
            "seconds": seconds,
        }
        widened = self._add_columns(own)
        for name, column in self._own.items():
            row[column] = _ratio(*own.get(name, (0, 0)))
        self._before = now
        self._lines.append(",".join(map(_cell, row.values())) + "\n")
        if widened:
            self.write_all()
        else:
            with self._folder.metrics.open("a", encoding="utf-8", newline="") as file:
                file.write(self._lines[-1])
        return row

    def _add_columns(self, names: Iterable[str]) -> bool:
        """`names` are as "info:score" and "log:penalty". The first word shows only in a clash."""
        new = [name for name in names if name not in self._own]
        for name in new:
            kind, _, column = name.partition(":")
            while column in (*COLUMNS, *self._own.values()):
                column = f"{kind}_{column}"
            self._own[name], (header, *rows) = column, self._lines
            self._lines = [f"{header[:-1]},{column}\n", *(f"{row[:-1]},\n" for row in rows)]
        return bool(new)

    def state_dict(self) -> dict[str, Any]:
        return {"lines": self._lines, "before": self._before, "own": [*self._own.items()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._lines, self._before = state["lines"], state["before"]
        self._own = dict(state.get("own", ()))


def read_metrics(path: Path) -> list[Row]:
    """The complete rows; a run that is still going may be in the middle of the last one."""
    try:
        rows = csv.DictReader(filter(None, path.read_text(encoding="utf-8-sig").splitlines()))
        header = rows.fieldnames or COLUMNS
        if separator := next((mark for mark in ";\t" if mark in header[0]), None):
            raise ValueError(f"its columns are separated by {separator!r}, not by commas")
        if missing := [name for name in COLUMNS if name not in header]:
            raise ValueError(f"it has no column {missing[0]}")
        names = [*COLUMNS, *(name for name in header if name and name not in COLUMNS)]
        whole = (row for row in rows if row[COLUMNS[-1]])
        return [{name: _number(name, row[name]) for name in names} for row in whole]
    except UnicodeError:
        raise InputError(f"cannot read the metrics in {path}: it is not UTF-8 text") from None
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"cannot read the metrics in {path}: {error}") from None


def own_columns(row: Row) -> list[str]:
    return [name for name in row if name not in COLUMNS]


def _number(name: str, cell: str | None) -> float | None:
    try:
        return float(cell) if cell else None
    except ValueError:
        if name in COLUMNS:
            raise ValueError(f"{name} is {cell!r:.40}, not a number") from None
        return None  # somebody's remarks, in a column of their own


def _epsilon(agent: Any) -> float | None:
    if agent.settings.offline:
        return None
    if agent.steps < agent.warmup_steps and agent.settings.init_from is None:
        return 1.0
    epsilon = getattr(agent.exploration, "epsilon", None)
    return epsilon(max(agent.steps - agent.warmup_steps, 0)) if callable(epsilon) else epsilon


def _ratio(total: float, count: float) -> float | None:
    return total / count if count else None


def _cell(value: float | None) -> str:
    return "" if value is None else str(value) if isinstance(value, int) else f"{value:.7g}"
