"""What all figures share: curves over seeds, plain text, and files that replace only our own."""

import logging
import re
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import PathLike, atomic_write
from parl_dqn._common.fonts import NO_CHINESE, can_show_chinese, font_families
from parl_dqn._common.own_files import require_replaceable
from parl_dqn.migrations.plots import is_unsigned_plot

FORMATS = ("png", "svg", "pdf")
_ALONE: dict[str, Any] = {"linewidth": 0.6, "alpha": 0.7}  # a seed outside its band
_CREATOR = "parl_dqn plot"  # in each file's metadata, where all three formats keep it as text
# Text can then be searched and edited, and publishers refuse the default Type 3 fonts.
_AS_TEXT: Any = {"svg.fonttype": "none", "pdf.fonttype": 42}
_CHINESE = re.compile("[\u4e00-\u9fff]")

Curve = tuple[np.ndarray, np.ndarray]  # steps or episodes, and values


def curve_of(points: Iterable[tuple[Any, Any]], window: int = 1) -> Curve:
    """Without the points that lack a number. Each value is the mean of the last `window`."""
    table = np.array([*points], float).reshape(-1, 2)
    places, values = table[np.isfinite(table).all(axis=1)].T
    if window > 1:
        sums, ends = np.r_[0, values.cumsum()], np.arange(1, len(values) + 1)
        values = (sums[ends] - sums[np.maximum(ends - window, 0)]) / np.minimum(ends, window)
    is_last = np.diff(places, append=np.inf) > 0  # several rows may lie in one episode
    return places[is_last], values[is_last]


def draw_band(ax: Axes, curves: Sequence[Curve], style: dict[str, Any], alpha: float = 0.2) -> None:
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
    marks: dict[str, Any] = {"marker": "." if len(shared) < 30 else ""}
    ax.plot(shared, table.mean(axis=0), **marks | style)
    if len(curves) > 1:
        low, high = table.min(axis=0), table.max(axis=0)
        ax.fill_between(shared, low, high, color=style["color"], alpha=alpha, linewidth=0)
    alone = {"color": style["color"], "linestyle": style["linestyle"], **_ALONE}
    for steps, values in curves:
        if not len(shared):
            ax.plot(steps, values, marker="." if len(steps) == 1 else "", **alone)
            continue
        for outside in (np.r_[steps[steps < first], first], np.r_[last, steps[steps > last]]):
            if len(outside) > 1:
                ax.plot(outside, np.interp(outside, steps, values), **alone)


def set_plain_text(artist: Any, text: str, width: int = 80) -> None:
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    if _CHINESE.search(text) and not can_show_chinese():
        warnings.warn(NO_CHINESE, stacklevel=1)
    artist.set(
        text=textwrap.fill(text, width), parse_math=False, usetex=False, fontfamily=font_families()
    )


def add_legend(
    figure: Figure, handles: Sequence[Any], labels: Sequence[str], **options: Any
) -> Any:
    """The labels are set afterwards, since a legend drops those that begin with an underscore."""
    legend = figure.legend(handles, ["run"] * len(labels), frameon=False, **options)
    for text, label in zip(legend.get_texts(), labels):
        set_plain_text(text, label)
    return legend


def save_figure(figure: Figure, path: PathLike, dpi: int = 120) -> None:
    path = Path(path).expanduser()
    if (format := path.suffix[1:].lower()) not in FORMATS:
        raise InputError(f"{path} must end in one of .{', .'.join(FORMATS)}")
    require_replaceable_plot(path)
    logging.getLogger("fontTools").setLevel(logging.WARNING)  # Paddle has all libraries log more
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)  # of a font's odd weight
    with atomic_write(path) as file, rc_context(_AS_TEXT), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .*(CJK|FULLWIDTH|IDEOGRAPHIC)")  # told once, above
        figure.savefig(file, format=format, dpi=dpi, metadata={"Creator": _CREATOR})


def require_replaceable_plot(path: Path) -> None:
    require_replaceable(
        path, "a plot", lambda data: _CREATOR.encode() in data or is_unsigned_plot(path, data)
    )
