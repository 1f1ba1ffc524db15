"""metrics.csv: one row for each logging period, with means over that period."""

import csv
from pathlib import Path
from statistics import fmean
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import write_text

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

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines = [",".join(COLUMNS) + "\n"]
        self._before: dict[str, Any] = {}  # the running totals at the last row

    @property
    def last_step(self) -> int:
        return self._before.get("step", 0)

    def write_all(self) -> None:
        write_text(self._path, "".join(self._lines))

    def add_row(
        self, agent: Any, totals: dict[str, Any], seconds: float, eval_return: float | None
    ) -> Row:
        history = agent.history
        now = {"step": agent.steps, "episodes": len(history.returns), "seconds": seconds}
        now.update(totals)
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
        self._before = now
        self._lines.append(",".join(_cell(row[name]) for name in COLUMNS) + "\n")
        with self._path.open("a", newline="") as file:
            file.write(self._lines[-1])
        return row

    def state_dict(self) -> dict[str, Any]:
        return {"lines": self._lines, "before": self._before}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._lines, self._before = state["lines"], state["before"]


def read_metrics(path: Path) -> list[Row]:
    """The complete rows; a run that is still going may be in the middle of the last one."""
    try:
        rows = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())
        return [
            {name: float(row[name]) if row[name] else None for name in COLUMNS}
            for row in rows
            if row[COLUMNS[-1]]
        ]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"cannot read the metrics in {path}: {error}") from None


def _epsilon(agent: Any) -> float | None:
    if agent.steps < agent.warmup_steps:
        return 1.0
    epsilon = getattr(agent.exploration, "epsilon", None)
    return epsilon(agent.steps - agent.warmup_steps) if callable(epsilon) else epsilon


def _ratio(total: float, count: float) -> float | None:
    return total / count if count else None


def _cell(value: float | None) -> str:
    return "" if value is None else str(value) if isinstance(value, int) else f"{value:.7g}"
