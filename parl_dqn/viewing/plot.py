"""Learning curves from run folders. It needs neither Paddle nor a display."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from parl_dqn._common.errors import InputError, one_of, whole_number
from parl_dqn._common.files import PathLike
from parl_dqn.runs.code_digest import digest_of, functions_in
from parl_dqn.runs.code_file import read_code
from parl_dqn.runs.folder import RunFolder
from parl_dqn.runs.metrics import TD_ERROR, Row, own_columns, read_metrics
from parl_dqn.settings.stored import storable
from parl_dqn.viewing.figures import add_legend, curve_of, draw_band, set_plain_text

TITLES = {
    "return": "training return",
    "eval_return": "evaluation return",
    "loss": "loss, as each algorithm defines it",
    TD_ERROR: "mean absolute TD error",
    "mean_q": "mean Q of the best action",
    "length": "episode length",
    "epsilon": "epsilon",
    "steps_per_second": "steps a second",
}
_NOT_COMPARED = {"seed", "checkpoint_seconds", "threads", "visualdl", "ray_address"}
_DASHES = ("-", "--", ":", "-.")  # for when the ten colours run out
_AXES = {"step": ("step", "environment steps"), "episode": ("episodes", "training episodes")}


@dataclass
class _Group:
    """Runs that differ only in seed. Their `code` counts as a setting."""

    label: str | None
    settings: dict[str, Any]
    runs: dict[Path, list[Row]]


def plot_runs(
    run_dirs: Iterable[PathLike],
    metrics: Sequence[str] = (),
    labels: Mapping[Path, str] | None = None,
    x: str = "step",
    smooth: int = 1,
) -> Figure:
    """A panel for each metric: by default four of ours, and the user's own.

    A folder that is no run stands for the runs below it, also in `labels`.
    """
    place, xlabel = _AXES[one_of("x", str(x).lower().removesuffix("s"), _AXES)]
    smooth = whole_number("smooth", smooth)
    groups = _read_groups(run_dirs, {p.resolve(): text for p, text in (labels or {}).items()})
    runs = [run for group in groups for run in group.runs.values()]
    own = [*dict.fromkeys(name for run in runs for name in own_columns(run[0]) if _has(run, name))]
    fit = TD_ERROR if any(_has(run, TD_ERROR) for run in runs) else "loss"
    usual = "return", "eval_return", fit, "mean_q"
    metrics = [one_of("metric", m, [*TITLES, *own]) for m in metrics] or [*usual, *own]
    styles: list[dict[str, Any]] = [
        {"color": f"C{n % 10}", "linestyle": _DASHES[n // 10 % len(_DASHES)]}
        for n in range(len(groups))
    ]
    columns, rows = min(2, len(metrics)), math.ceil(len(metrics) / 2)
    size = (7 if columns == 1 else 10, 3.2 * rows + 0.5 + 0.22 * len(groups))
    figure = Figure(size, layout="constrained")
    for number, metric in enumerate(metrics, 1):
        ax = figure.add_subplot(rows, columns, number, sharex=next(iter(figure.axes), None))
        for group, style in zip(groups, styles):
            points = ([(row[place], row.get(metric)) for row in run] for run in group.runs.values())
            draw_band(ax, [curve_of(own, smooth) for own in points], style)
        _decorate(ax, metric, xlabel, smooth)

    environments = dict.fromkeys(str(g.settings["env"] or g.settings["dataset"]) for g in groups)
    set_plain_text(figure.suptitle(""), ", ".join(environments))
    handles = [Line2D([], [], **style) for style in styles]
    add_legend(figure, handles, _labels(groups), loc="outside lower left")
    return figure


def _read_groups(run_dirs: Iterable[PathLike], labels: Mapping[Path, str]) -> list[_Group]:
    groups: list[_Group] = []
    for folder in (folder for path in run_dirs for folder in _runs_in(RunFolder(path))):
        settings = {k: v for k, v in storable(folder.read_settings()) if k not in _NOT_COMPARED}
        rows = read_metrics(folder.metrics) if folder.metrics.exists() else []
        if not rows:
            continue
        path, (_, digests) = folder.path.resolve(), read_code(folder) or ("", {})
        settings["code"] = digest_of(functions_in(digests))[:6]
        label = next((labels[place] for place in (path, *path.parents) if place in labels), None)
        group = next((g for g in groups if (g.label, g.settings) == (label, settings)), None)
        if group is None:
            groups.append(group := _Group(label, settings, {}))
        group.runs[path] = rows
    if not groups:
        raise InputError("there is nothing to plot yet: no run has a row in its metrics.csv")
    return groups


def _runs_in(folder: RunFolder) -> list[RunFolder]:
    if folder.settings.exists():
        return [folder]
    files = sorted(folder.path.rglob(folder.metrics.name))
    below = [RunFolder(file.parent) for file in files if not file.parent.name.startswith(".")]
    return [run for run in below if run.settings.exists()] or [folder]


def _has(rows: list[Row], metric: str) -> bool:
    return any(row.get(metric) is not None for row in rows)


def _decorate(ax: Axes, metric: str, xlabel: str, smooth: int) -> None:
    note = f", smoothed over {smooth} points" * (smooth > 1)
    set_plain_text(ax.set_title(""), TITLES.get(metric, metric) + note, 55)
    ax.set_xlabel(xlabel)
    ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    ax.grid(alpha=0.3)
    ax.spines[["top", "right"]].set_visible(False)
    if not ax.lines:
        ax.text(0.5, 0.5, "nothing measured yet", ha="center", transform=ax.transAxes)
    elif metric in ("loss", TD_ERROR) and 0 < 100 * ax.dataLim.ymin < ax.dataLim.ymax:
        ax.set_yscale("log")


def _labels(groups: list[_Group]) -> list[str]:
    """A lone run goes by its folder, and a band by the settings that set it apart."""
    names = [path.name for group in groups for path in group.runs]
    bands = [group.settings for group in groups if len(group.runs) > 1]
    environments = {group.settings["env"] for group in groups}
    labels = []
    for group in groups:
        path, *others = group.runs
        seeds = f" (mean and range of {len(group.runs)} seeds)" * bool(others)
        if group.label and sum(other.label == group.label for other in groups) == 1:
            labels.append(group.label + seeds)
            continue
        if not others:
            labels.append(path.name if names.count(path.name) == 1 else str(path))
            continue
        own = group.settings
        # Another environment brings its whole preset, which would drown the label.
        peers = [band for band in bands if band["env"] == own["env"]]
        keys = [key for key in own if any(peer[key] != own[key] for peer in peers)] or ["algo"]
        keys = [key for key in keys if key != "code"] or keys  # another class has other code
        keys = keys if len(environments) == 1 else ["env", *keys]
        apart = ", ".join(f"{key}={own[key]}" for key in keys)
        labels.append(apart + seeds)
    return labels
