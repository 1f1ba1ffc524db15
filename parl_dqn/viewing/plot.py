"""Learning curves from run folders. It needs neither Paddle nor a display."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from parl_dqn._common.errors import InputError, one_of
from parl_dqn._common.files import PathLike, atomic_write
from parl_dqn._common.fonts import font_families
from parl_dqn._common.own_files import require_replaceable
from parl_dqn.migrations.plots import is_unsigned_plot
from parl_dqn.runs.folder import RunFolder
from parl_dqn.runs.metrics import Row, own_columns, read_metrics
from parl_dqn.settings.stored import storable

TITLES = {
    "return": "training return",
    "eval_return": "evaluation return",
    "loss": "loss",
    "mean_q": "mean Q of the best action",
    "length": "episode length",
    "epsilon": "epsilon",
    "steps_per_second": "steps a second",
}
DEFAULT_METRICS = ("return", "eval_return", "loss", "mean_q")
_SUFFIXES = (".png", ".svg", ".pdf")
_NOT_COMPARED = {"seed", "checkpoint_seconds", "threads", "visualdl", "ray_address"}
_DASHES = ("-", "--", ":", "-.")  # for when the ten colours run out
_ALONE: dict[str, Any] = {"linewidth": 0.6, "alpha": 0.7}  # a seed outside its band
_LINE_LENGTH = 80
_CREATOR = "parl_dqn plot"  # in each file's metadata, where all three formats keep it as text

Curve = tuple[np.ndarray, np.ndarray]  # steps, values


@dataclass
class _Group:
    """Runs that differ only in seed."""

    settings: dict[str, Any]
    runs: dict[Path, list[Row]]


def plot_runs(run_dirs: Iterable[PathLike], metrics: Sequence[str] = ()) -> Figure:
    """A panel for each metric: by default four of ours, and the user's own.

    A folder that is no run stands for the runs below it.
    """
    groups = _read_groups(run_dirs)
    runs = [run for group in groups for run in group.runs.values()]
    own = [*dict.fromkeys(name for run in runs for name in own_columns(run[0]) if _has(run, name))]
    metrics = [one_of("metric", m, [*TITLES, *own]) for m in metrics] or [*DEFAULT_METRICS, *own]
    styles: list[dict[str, Any]] = [
        {"color": f"C{n % 10}", "linestyle": _DASHES[n // 10 % len(_DASHES)]}
        for n in range(len(groups))
    ]
    columns, rows = min(2, len(metrics)), math.ceil(len(metrics) / 2)
    size = (7 if columns == 1 else 10, 3.2 * rows + 0.5 + 0.22 * len(groups))
    figure = Figure(size, layout="constrained")
    for place, metric in enumerate(metrics, 1):
        ax = figure.add_subplot(rows, columns, place, sharex=next(iter(figure.axes), None))
        for group, style in zip(groups, styles):
            _draw_group(ax, [_curve(run, metric) for run in group.runs.values()], style)
        _decorate(ax, metric)

    environments = dict.fromkeys(str(g.settings["env"] or g.settings["dataset"]) for g in groups)
    _set_plain_text(figure.suptitle(""), ", ".join(environments))
    # The labels are set afterwards, since a legend drops those that begin with an underscore.
    handles = [Line2D([], [], **style) for style in styles]
    legend = figure.legend(handles, ["run"] * len(groups), loc="outside lower left", frameon=False)
    for text, label in zip(legend.get_texts(), _labels(groups)):
        _set_plain_text(text, label)
    return figure


def save_figure(figure: Figure, path: PathLike) -> None:
    path = Path(path).expanduser()
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path} must end in one of {', '.join(_SUFFIXES)}")
    require_replaceable_plot(path)
    with atomic_write(path) as file:
        figure.savefig(
            file, format=path.suffix[1:].lower(), dpi=120, metadata={"Creator": _CREATOR}
        )


def require_replaceable_plot(path: Path) -> None:
    require_replaceable(
        path, "a plot", lambda data: _CREATOR.encode() in data or is_unsigned_plot(path, data)
    )


def _read_groups(run_dirs: Iterable[PathLike]) -> list[_Group]:
    groups: list[_Group] = []
    for folder in (folder for path in run_dirs for folder in _runs_in(RunFolder(path))):
        settings = {k: v for k, v in storable(folder.read_settings()) if k not in _NOT_COMPARED}
        rows = read_metrics(folder.metrics) if folder.metrics.exists() else []
        if not rows:
            continue
        group = next((group for group in groups if group.settings == settings), None)
        if group is None:
            groups.append(group := _Group(settings, {}))
        group.runs[folder.path.resolve()] = rows
    if not groups:
        raise InputError("there is nothing to plot yet: no run has a row in its metrics.csv")
    return groups


def _runs_in(folder: RunFolder) -> list[RunFolder]:
    if folder.settings.exists():
        return [folder]
    below = [RunFolder(path.parent) for path in sorted(folder.path.rglob(folder.metrics.name))]
    return [run for run in below if run.settings.exists()] or [folder]


def _has(rows: list[Row], metric: str) -> bool:
    return any(row[metric] is not None for row in rows)


def _curve(rows: list[Row], metric: str) -> Curve:
    points = np.array([(row["step"], row.get(metric)) for row in rows], float)
    steps, values = points[np.isfinite(points).all(axis=1)].T
    return steps, values


def _draw_group(ax: Axes, curves: list[Curve], style: dict[str, Any]) -> None:
    """The mean and the range, over the steps that every seed covers; beyond them, each alone.

    A mean over whichever seeds are left would jump each time that one of them ends.
    """
    curves = [(steps, values) for steps, values in curves if len(steps)]
    if not curves:
        return
    first, last = max(steps[0] for steps, _ in curves), min(steps[-1] for steps, _ in curves)
    grid = np.unique(np.concatenate([steps for steps, _ in curves]))
    shared = grid[(first <= grid) & (grid <= last)]
    table = np.array([np.interp(shared, *curve) for curve in curves])
    ax.plot(shared, table.mean(axis=0), marker="." if len(shared) < 30 else "", **style)
    if len(curves) > 1:
        low, high = table.min(axis=0), table.max(axis=0)
        ax.fill_between(shared, low, high, color=style["color"], alpha=0.2, linewidth=0)
    for steps, values in curves:
        if not len(shared):
            ax.plot(steps, values, marker="." if len(steps) == 1 else "", **_ALONE, **style)
            continue
        for outside in (np.r_[steps[steps < first], first], np.r_[last, steps[steps > last]]):
            if len(outside) > 1:
                ax.plot(outside, np.interp(outside, steps, values), **_ALONE, **style)


def _decorate(ax: Axes, metric: str) -> None:
    _set_plain_text(ax.set_title(""), TITLES.get(metric, metric))
    ax.set_xlabel("environment steps")
    ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    ax.grid(alpha=0.3)
    ax.spines[["top", "right"]].set_visible(False)
    if not ax.lines:
        ax.text(0.5, 0.5, "nothing measured yet", ha="center", transform=ax.transAxes)
    elif metric == "loss" and 0 < 100 * ax.dataLim.ymin < ax.dataLim.ymax:
        ax.set_yscale("log")


def _labels(groups: list[_Group]) -> list[str]:
    """A lone run goes by its folder, and a band by the settings that set it apart."""
    names = [path.name for group in groups for path in group.runs]
    bands = [group.settings for group in groups if len(group.runs) > 1]
    environments = {group.settings["env"] for group in groups}
    labels = []
    for group in groups:
        path, *others = group.runs
        if not others:
            labels.append(path.name if names.count(path.name) == 1 else str(path))
            continue
        own = group.settings
        # Another environment brings its whole preset, which would drown the label.
        peers = [band for band in bands if band["env"] == own["env"]]
        keys = [key for key in own if any(peer[key] != own[key] for peer in peers)] or ["algo"]
        keys = keys if len(environments) == 1 else ["env", *keys]
        apart = ", ".join(f"{key}={own[key]}" for key in keys)
        labels.append(f"{apart} (mean and range of {len(group.runs)} seeds)")
    return labels


def _set_plain_text(artist: Any, text: str) -> None:
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    text = textwrap.fill(text, _LINE_LENGTH)
    artist.set(text=text, parse_math=False, usetex=False, fontfamily=font_families())
