"""A comparison as a table: in Markdown, CSV and LaTeX."""

import csv
import io
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from parl_dqn._common.text_cells import csv_cell, latex_cell, markdown_cell, marked_csv
from parl_dqn.evaluation.digits import estimate_text, score_text
from parl_dqn.evaluation.statistics import Estimate
from parl_dqn.studies.comparison import Comparison, Result
from parl_dqn.studies.differences import departures, differences

_MOST_EXTRA_DIGITS = 6
_NOTHING = "-"


class Table:
    """`label` gives the text for a row's label. `metric` is the heading of the scores."""

    def __init__(
        self,
        comparison: Comparison,
        words: Mapping[str, str],
        label: Callable[[Result], str],
        title: str,
        metric: str,
    ) -> None:
        self._comparison, self._results = comparison, comparison.results
        self._words, self._label, self._title, self._metric = words, label, title, metric
        self._other = "last" if comparison.weights == "best" else "best"
        self._differences = differences([result.row.settings for result in self._results])
        self._extra = digits_that_tell_apart([r.score.value for r in self._results if r.score])

    def records(self) -> list[dict[str, Any]]:
        """Every number in full, and None where there is none."""
        return [
            {
                "label": self._label(result),
                "runs": None if result.row.is_baseline else len(result.runs),
                **_with_ends("mean", result.score),
                **_with_ends("difference", result.difference),
                "p": result.difference and result.difference.p_value,
                "won": result.won,
                "tied": result.tied,
                **_with_ends(self._other, result.other_weights),
                "worst_run": self._worst(result),
                "seconds": _seconds(result),
                "cut": result.cut,
                "metric": str(self._comparison.metric),
                "is_reference": result.is_reference,
                "departures": _listed(departures(result.row.settings)),
                **settings,
            }
            for result, settings in zip(self._results, self._differences)
        ]

    def csv(self) -> str:
        records, text = self.records(), io.StringIO()
        names = [*dict.fromkeys(name for record in records for name in record)]
        for row in [names, *([record.get(name, "") for name in names] for record in records)]:
            cells = (csv_cell(x) if isinstance(x, str) else x for x in row)
            csv.writer(text, lineterminator="\n").writerow(cells)
        return marked_csv(text.getvalue())

    def markdown(self) -> str:
        parts = [markdown_cell(self._caption()), _markdown(self._scores(wide=True), right=True)]
        parts += [_markdown(settings, right=False)] if (settings := self._settings()) else []
        parts += ["\n".join(f"- {markdown_cell(note)}" for note in self._notes())]
        return "\n\n".join(parts) + "\n"

    def latex(self) -> str:
        """For \\input. It needs no package, but for Chinese."""
        scores, settings = self._scores(wide=False), self._settings()
        body = [r"\begin{table}[htbp]", r"\centering\footnotesize"]
        body += [rf"\caption{{{latex_cell(self._caption())}}}", r"\smallskip"]
        body += [r"\setlength{\tabcolsep}{4pt}"]
        body += _tabular("l" + "r" * (len(scores[0]) - 1), scores, numbers=True)
        if settings:
            body += [r"\par\medskip", *_tabular(r"lp{0.65\linewidth}", settings, numbers=False)]
        notes = " ".join(map(latex_cell, self._notes()))
        body += [r"\par\medskip", rf"\parbox{{0.9\linewidth}}{{{notes}}}", r"\end{table}", ""]
        if any(_width(line) > len(line) for line in body):
            body.insert(0, r"% Compile with XeLaTeX and \usepackage{ctex}.")
        return "\n".join(body)

    def _caption(self) -> str:
        comparison, words = self._comparison, self._words
        which = "on cases" if comparison.study.has_cases else "on episodes"
        which = which if comparison.study.test else "on their own"
        what = words[which].format(self._metric, comparison.episodes)
        direction = words["higher" if comparison.metric.sign > 0 else "lower"]
        return f"{self._title}: {direction.format(what)}"

    def _scores(self, wide: bool) -> list[list[str]]:
        """The header, and then the rows. A page has no room for the `wide` one."""
        names = ["variant", "runs", "metric"]
        if any(result.difference for result in self._results):
            names += ["difference", "p"]
        names += ["won"] * any(result.won is not None for result in self._results)
        names += ["tied"] * any(result.tied for result in self._results)
        names += [self._other, "worst", "seconds"] * wide
        rows = [{**self._words, "metric": self._metric}, *map(self._cells, self._results)]
        return [[row.get(name, _NOTHING) for name in names] for row in rows]

    def _cells(self, result: Result) -> dict[str, str]:
        cells, words, extra = {"variant": self._label(result)}, self._words, self._extra
        done, wanted = len(result.runs), len(result.row.folders)
        if not result.row.is_baseline:
            cells["runs"] = str(done) if done == wanted else words["some of"].format(done, wanted)
        if result.is_reference:
            cells["difference"] = words["reference"]
        estimates = {"metric": result.score, self._other: result.other_weights}
        for name, estimate in (estimates | {"difference": result.difference}).items():
            cells |= {name: estimate_text(estimate, extra)} if estimate else {}
        if result.difference and (p := result.difference.p_value) is not None:
            cells["p"] = "< 0.001" if p < 0.001 else f"{p:.3f}"
        if result.won is not None:
            cells |= {"won": f"{result.won:.0%}", "tied": f"{result.tied:.0%}"}
        if (worst := self._worst(result)) is not None:
            cells |= {"worst": score_text(worst, extra), "seconds": f"{_seconds(result):.0f}"}
        return cells

    def _worst(self, result: Result) -> float | None:
        sign = self._comparison.metric.sign
        return float(sign * min(sign * result.table.mean(1))) if result.table.ndim == 2 else None

    def _settings(self) -> list[list[str]]:
        pairs = zip(self._results, self._differences)
        rows = [[self._label(result), _listed(settings)] for result, settings in pairs if settings]
        return rows and [[self._words["variant"], self._words["settings"]], *rows]

    def _notes(self) -> list[str]:
        words, results = self._words, self._results
        notes = [words[f"by {self._comparison.weights}"], words["intervals"]]
        notes += [words["one run"]] * any(r.score and not r.score.parts for r in results)
        notes += [words["against"]] * any(result.difference for result in results)
        departing: dict[str, list[str]] = {}
        for result in results:
            if parts := _listed(departures(result.row.settings)):
                departing.setdefault(parts, []).append(self._label(result))
        notes += [words["departs"].format(", ".join(who), what) for what, who in departing.items()]
        apart = [result for result in results if result.other_task]
        notes += [words["other task"].format(self._label(r), r.other_task) for r in apart]
        notes += [words["cut"].format(self._label(r), r.cut) for r in results if r.cut]
        if left_out := self._comparison.left_out:
            notes.append(words["left out"].format(", ".join(left_out)))
        return notes


def digits_that_tell_apart(means: Sequence[float]) -> int:
    """The fewest extra digits with which rows of different means look different."""
    distinct = [
        len({score_text(mean, extra) for mean in means}) for extra in range(_MOST_EXTRA_DIGITS + 1)
    ]
    return distinct.index(max(distinct))


def _with_ends(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    low, high = (estimate and estimate.interval) or (None, None)
    return {name: estimate.value if estimate else None, f"{name}_low": low, f"{name}_high": high}


def _seconds(result: Result) -> float | None:
    if result.row.is_baseline or not result.runs:
        return None
    return float(np.median([scores.seconds for scores in result.runs.values()]))


def _listed(settings: Mapping[str, str]) -> str:
    return "; ".join(f"{name}={value}" for name, value in settings.items())


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in ("W", "F")) for letter in text)


def _markdown(rows: list[list[str]], right: bool) -> str:
    """With `right`, all but the first column are numbers of ours, and need no escape."""
    rows = [
        [x if right and column and line else markdown_cell(x) for column, x in enumerate(row)]
        for line, row in enumerate(rows)
    ]
    widths = [max(3, *map(_width, column)) for column in zip(*rows)]
    sides = [right and column > 0 for column in range(len(widths))]
    rows.insert(1, ["-" * (width - side) + ":" * side for width, side in zip(widths, sides)])

    def padded(cell: str, width: int, side: bool) -> str:
        spaces = " " * (width - _width(cell))
        return spaces + cell if side else cell + spaces

    return "\n".join(f"| {' | '.join(map(padded, row, widths, sides))} |" for row in rows)


def _tabular(columns: str, rows: list[list[str]], numbers: bool) -> list[str]:
    def cell(text: str, is_number: bool) -> str:
        if not is_number:
            return latex_cell(text)
        signs = text.replace("-", "$-$").replace("<", "$<$").replace("%", r"\%")
        return "--" if text == _NOTHING else signs

    header, *lines = (
        " & ".join(cell(x, bool(numbers and column and line)) for column, x in enumerate(row))
        + r" \\"
        for line, row in enumerate(rows)
    )
    rule = r"\hline"
    return [rf"\begin{{tabular}}{{{columns}}}", rule, header, rule, *lines, rule, r"\end{tabular}"]
