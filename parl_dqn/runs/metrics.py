"""metrics.csv: one row for each logging period, with means over that period."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from parl_dqn.runs.folder import RunFolder
from parl_dqn.runs.metrics_file import Cells, MetricsFile, read_numbers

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
TD_ERROR = "mean_td_error"  # it follows those, and not every file has it
Row = dict[str, float | None]  # None where a period had nothing to measure


class Metrics:
    """The rows also travel in the checkpoint, so a resume can neither lose nor double one."""

    def __init__(self, folder: RunFolder, info_keys: Sequence[str] = ()) -> None:
        self._folder, self._file, self._rows = folder, MetricsFile(), list[Cells]()
        self._before: dict[str, Any] = {}  # the running totals at the last row
        self._own: dict[str, str] = {}  # the column of each of the user's numbers
        self._add_columns([f"info:{key}" for key in info_keys])

    @property
    def last_step(self) -> int:
        return self._before.get("step", 0)

    @property
    def rows(self) -> list[Row]:
        names = self._columns()
        return [{n: float(row[n]) if row.get(n) else None for n in names} for row in self._rows]

    def empty_info_keys(self, keys: Sequence[str]) -> list[str]:
        """Those that have had no value so far."""
        return [k for k in keys if not any(row.get(self._own[f"info:{k}"]) for row in self._rows)]

    def write(self) -> None:
        self._folder.write("metrics", lambda to: self._file.write(to, self._columns(), self._rows))

    def add_row(
        self,
        agent: Any,
        totals: dict[str, Any],
        seconds: float,
        eval_return: float | None,
        td_error: float | None,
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
            TD_ERROR: td_error,
        }
        self._add_columns(own)
        for name, column in self._own.items():
            row[column] = _ratio(*own.get(name, (0, 0)))
        self._before = now
        self._rows.append({name: _cell(value) for name, value in row.items()})
        self.write()
        return row

    def _columns(self) -> list[str]:
        return [*COLUMNS, TD_ERROR, *self._own.values()]

    def _add_columns(self, names: Iterable[str]) -> None:
        """`names` are as "info:score" and "log:penalty". The first word shows only in a clash."""
        for name in [name for name in names if name not in self._own]:
            kind, _, column = name.partition(":")
            while column in self._columns():
                column = f"{kind}_{column}"
            self._own[name] = column

    def state_dict(self) -> dict[str, Any]:
        names = self._columns()
        table = [names, *([row.get(name, "") for name in names] for row in self._rows)]
        lines = [",".join(cells) + "\n" for cells in table]
        return {"lines": lines, "before": self._before, "own": [*self._own.items()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rows, self._before = [*csv.DictReader(state["lines"])], state["before"]
        self._own = dict(state["own"])


def read_metrics(path: Path) -> list[Row]:
    return read_numbers(path, COLUMNS)


def own_columns(row: Row) -> list[str]:
    return [name for name in row if name not in (*COLUMNS, TD_ERROR)]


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
