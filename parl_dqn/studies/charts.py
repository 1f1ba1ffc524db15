"""A report's figures. Each line has a dash and a marker of its own, to read in black and white."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from parl_dqn._common.fonts import font_families
from parl_dqn.runs.folder import RunFolder
from parl_dqn.runs.metrics import read_metrics
from parl_dqn.runs.validations import validation_info
from parl_dqn.studies.comparison import Comparison, Result
from parl_dqn.studies.differences import short_numbers
from parl_dqn.studies.metric import Metric
from parl_dqn.viewing.figures import Curve, add_legend, curve_of, draw_band, set_plain_text

# Okabe and Ito's, which the colour-blind can tell apart, less the yellow.
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
_DASHES = "-", (0, (5, 2)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)), (0, (3, 1, 1, 1, 1, 1))
_MARKERS = "os^DvPX"
_OF_BASELINES = (0, (9, 3)), (0, (1, 3)), (0, (9, 3, 1, 3)), (0, (3, 3)), "-"
_MARKERS_OF_BASELINES = "x+1*"


@dataclass(frozen=True)
class Charts:
    """`label` gives the text for a row's label, and `metric` is that for the scores."""

    comparison: Comparison
    words: Mapping[str, str]
    label: Callable[[str], str]
    title: str | None
    metric: str
    x: str  # "step" or "episode"
    smooth: int

    def all(self) -> dict[str, Figure]:
        """By the end of each file's name. The first is the validation curve, if there is one."""
        curves = {name: self._learning(name == "") for name in ("", "-training")}
        figures = {name: figure for name, figure in curves.items() if figure}
        if "" not in figures and figures:
            figures = {"": figures["-training"]}
        varied = [pair for r in self._scored() for pair in r.row.choice.items()]
        for name in dict.fromkeys(name for name, _ in varied):
            if len(values := [*dict.fromkeys(x for n, x in varied if n == name)]) > 1:
                figures[f"-{name}"] = self._against(name, values)
        return figures

    def _scored(self) -> list[Result]:
        return [result for result in self.comparison.results if result.runs]

    def _has_seeds(self) -> bool:
        return any(len(result.runs) > 1 for result in self._scored())

    def _learning(self, in_validation: bool) -> Figure | None:
        variants = [result for result in self._scored() if not result.row.is_baseline]
        metric, name, words = self.comparison.metric, self.metric, self.words
        is_known = all(validation_info(RunFolder(p), metric.key) for r in variants for p in r.runs)
        if not in_validation or not (is_known or metric.key == "return"):
            metric, name = Metric(), words["return"]
        curves = [[self._curve(p, metric, in_validation) for p in r.runs] for r in variants]
        if not any(len(places) for own in curves for places, _ in own):
            return None
        ax = self._axes(
            words[self.x], words[f"in {'validation' if in_validation else 'training'}"].format(name)
        )
        ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        lines = []
        for number, (result, own) in enumerate(zip(variants, curves)):
            # Each line has its markers at other places, so that they do not hide one another.
            spacing = {"markevery": (0.12 * number / len(variants), 0.12)}
            style = _style(number)
            draw_band(ax, own, style | (spacing if len(own[0][0]) > 12 else {}), alpha=0.13)
            lines.append((style, result.row.label))
        baselines = [result for result in self._scored() if result.row.is_baseline]
        for number, result in enumerate(baselines if in_validation else ()):
            if played := next(iter(result.runs.values())).validation:
                style = _baseline_style(number) | {"marker": ""}
                ax.axhline(float(np.mean(metric.of(played, result.row.label))), **style)
                lines.append((style, result.row.label))
        note = words["bands" if self._has_seeds() else "one seed"]
        note = words["smoothed"].format(note, self.smooth) if self.smooth > 1 else note
        return self._finished(ax, [(style, self.label(text)) for style, text in lines], note)

    def _curve(self, run: Path, metric: Metric, in_validation: bool) -> Curve:
        folder = RunFolder(run)
        rows = read_metrics(folder.metrics) if folder.metrics.exists() else []
        column = "eval_return" if in_validation else "return"
        values: dict[Any, Any] = {row["step"]: row[column] for row in rows}
        if metric.key != "return":
            values = {**validation_info(folder, metric.key)}
        place = "step" if self.x == "step" else "episodes"
        return curve_of(((row[place], values.get(row["step"])) for row in rows), self.smooth)

    def _against(self, setting: str, values: list[str]) -> Figure:
        ax = self._axes(self.label(setting), self.words["in the test"].format(self.metric))
        places = _lay_out(ax, values)
        series: dict[tuple[bool, str], list[Result]] = {}
        for result in self._scored():
            choice = self.comparison.shown_choice(result.row)
            others = (f"{self.label(n)}={x}" for n, x in choice.items() if n != setting)
            name = " ".join([self.label(result.row.name), *others])
            series.setdefault((result.row.is_baseline, name), []).append(result)
        lines, counts = [], {False: 0, True: 0}
        for (is_baseline, name), results in series.items():
            style = (_baseline_style if is_baseline else _style)(counts[is_baseline])
            counts[is_baseline] += 1
            scores = {
                places[r.row.choice[setting]]: r.score
                for r in results
                if setting in r.row.choice and r.score
            }
            if not scores:  # the setting is nothing to it
                style |= {"marker": ""}
                ax.axhline(float(results[0].table.mean()), **style)
            else:
                x, y = sorted(scores), [scores[place] for place in sorted(scores)]
                margins = [score.margin() for score in y]
                ax.errorbar(x, [s.value for s in y], margins, capsize=3, elinewidth=0.8, **style)
            lines.append((style, name))
        return self._finished(ax, lines, self.words["bars" if self._has_seeds() else "one seed"])

    def _axes(self, xlabel: str, ylabel: str) -> Axes:
        ax = Figure((6.4, 4.6), layout="constrained").add_subplot()
        set_plain_text(ax.set_xlabel(""), xlabel)
        set_plain_text(ax.set_ylabel(""), ylabel, 45)
        set_plain_text(ax.set_title(""), self.title or "", 60)
        ax.grid(alpha=0.25, linewidth=0.5)
        ax.spines[["top", "right"]].set_visible(False)
        return ax

    def _finished(self, ax: Axes, lines: Sequence[tuple[dict[str, Any], str]], note: str) -> Figure:
        figure: Any = ax.figure
        handles, labels = [Line2D([], [], **style) for style, _ in lines], [x for _, x in lines]
        longest = max(
            len(label.encode("gb18030", "replace")) for label in labels
        )  # Chinese is wide
        columns = max(1, min(len(labels), 76 // (longest + 11)))
        figure.set_figheight(4 + 0.22 * (1 + -(-len(labels) // columns)))
        options = {"ncols": columns, "handlelength": 4, "fontsize": 9, "title_fontsize": 9}
        legend = add_legend(
            figure, handles, labels, loc="outside lower center", title=" ", **options
        )
        set_plain_text(legend.get_title(), note)
        return figure


def _style(number: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[number % len(_COLOURS)],
        "linestyle": _DASHES[number % len(_DASHES)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "markersize": 5,
        "markerfacecolor": "white" if number % 2 else None,
    }


def _baseline_style(number: int) -> dict[str, Any]:
    return {
        "color": "black",
        "linewidth": 1,
        "linestyle": _OF_BASELINES[number % len(_OF_BASELINES)],
        "marker": _MARKERS_OF_BASELINES[number % len(_MARKERS_OF_BASELINES)],
    }


def _lay_out(ax: Axes, values: list[str]) -> dict[str, float]:
    """Numbers stand at their places, on a log scale if they span enough; the rest in a row."""
    try:
        places = np.array(values, float)
    except ValueError:
        places = np.arange(len(values), dtype=float)
    if not np.isfinite(places).all():
        places = np.arange(len(values), dtype=float)
    if 0 < 10 * places.min() <= places.max():
        ax.set_xscale("log")
        ax.minorticks_off()
    ax.set_xticks(places)
    texts = [*short_numbers(values).values()]
    is_crowded = len(texts) * max(map(len, texts)) > 55
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if is_crowded else {}
    ax.set_xticklabels(texts, parse_math=False, fontfamily=font_families(), **slant)
    return dict(zip(values, places.tolist()))
