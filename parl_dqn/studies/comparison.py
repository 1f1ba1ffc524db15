"""The numbers of a report: each row's score, and how it stands against the reference."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from parl_dqn._common.errors import InputError, suggestion
from parl_dqn.evaluation.statistics import Estimate, difference_of, mean_of
from parl_dqn.studies.differences import short_numbers, task_differences
from parl_dqn.studies.metric import Metric
from parl_dqn.studies.scores import Scores, read_scores
from parl_dqn.studies.study_file import Row, Study


@dataclass(frozen=True)
class Result:
    """`table` is [seeds, episodes], and for a baseline [episodes]. It may be empty."""

    row: Row
    runs: dict[Path, Scores]
    table: np.ndarray
    score: Estimate | None = None
    other_weights: Estimate | None = None  # the last, if the table is of the best
    cut: int = 0  # episodes that met the step cap
    is_reference: bool = False
    other_task: str = ""  # the settings by which its rewards may not be the reference's
    difference: Estimate | None = None
    won: float | None = None
    tied: float | None = None


@dataclass(frozen=True)
class Comparison:
    study: Study
    metric: Metric
    weights: str
    results: list[Result]
    left_out: list[str]  # the labels of rows that were scored on another test

    @property
    def episodes(self) -> int:
        return max(result.table.shape[-1] for result in self.results)

    def shown_choice(self, row: Row) -> dict[str, str]:
        choices = [result.row.choice for result in self.results]
        return {
            name: short_numbers({choice[name] for choice in choices if name in choice})[text]
            for name, text in row.choice.items()
        }


def compare(
    out: Path, study: Study, metric: Metric, weights: str, reference: str | None
) -> Comparison:
    """A row whose folder has been deleted is gone. One that waits for its runs stays, empty."""
    rows = [row for row in study.rows if (out / row.folders[0]).parent.is_dir()]
    results = [_result(out, row, metric, weights) for row in rows if row.test == study.test]
    if not results:
        raise InputError(f"{out} has no runs yet; repeat its sweep")
    require_reference(reference, [result.row for result in results])
    results = [_against(r, _reference_of(r, results, reference), metric, study) for r in results]
    left_out = [row.label for row in rows if row.test != study.test]
    return Comparison(study, metric, weights, results, left_out)


def require_reference(reference: str | None, rows: list[Row]) -> None:
    if reference is not None:
        require_label("reference", reference, (x for row in rows for x in (row.label, row.name)))


def require_label(setting: str, label: str, labels: Iterable[str]) -> None:
    if label not in (known := dict.fromkeys(labels)):
        hint = suggestion(label, known) or f"; there are {', '.join(known)}"
        raise InputError(f"{setting}: no row has the label {label}{hint}")


def _result(out: Path, row: Row, metric: Metric, weights: str) -> Result:
    found = {out / folder: read_scores(out / folder) for folder in row.folders}
    runs = {path: scores for path, scores in found.items() if scores and scores.key == row.key}
    if not runs:
        return Result(row, runs, np.zeros(0))

    def table_of(which: str) -> np.ndarray:
        return np.array([metric.of(getattr(scores, which), row.label) for scores in runs.values()])

    table, other = table_of(weights), None
    with suppress(InputError):  # a column on the side may stay empty
        other = mean_of(table_of("last" if weights == "best" else "best"))
    cut = sum(sum(getattr(scores, weights).capped) for scores in runs.values())
    if row.is_baseline:
        return Result(row, runs, table[0], mean_of(table[0]), cut=cut)
    return Result(row, runs, table, mean_of(table), other, cut)


def _reference_of(result: Result, results: list[Result], label: str | None) -> Result:
    """Where the environment is varied, each of its forms has a reference of its own."""
    named = [r for r in results if label in (None, r.row.label, r.row.name)]
    alike = [r for r in named if r.row.task_choice == result.row.task_choice]
    return next((r for r in (*alike, *named) if r.runs), named[0])


def _against(result: Result, reference: Result, metric: Metric, study: Study) -> Result:
    if result is reference or not (result.runs and reference.runs):
        return replace(result, is_reference=result is reference)
    names = task_differences(result.row.settings, reference.row.settings, study.test_env_args)
    if names and not metric.is_named:  # a shaped reward would win by its bonus
        return replace(result, other_task=", ".join(names))
    result = replace(result, difference=difference_of(result.table, reference.table))
    if result.row.key is None:  # they did not play the same episodes
        return result
    own, theirs = (np.atleast_2d(x.table).mean(axis=0) for x in (result, reference))
    ties = np.isclose(own, theirs, rtol=1e-12, atol=0)  # a mean over seeds may round
    wins = (metric.sign * (own - theirs) > 0) & ~ties
    return replace(result, won=float(wins.mean()), tied=float(ties.mean()))
