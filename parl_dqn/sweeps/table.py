"""A sweep's scores as a table, with the statistics of Agarwal et al. (2021)."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from parl_dqn.sweeps.trial import Scores

_RESAMPLES = 10_000
_HEADER = ("variant", "runs", "best weights", "lowest", "last weights", "lowest", "s a run")
_MOST_EXTRA_DIGITS = 6
# What Markdown could read as markup. An underscore within a word, as in n_step, is none.
_MARKUP = re.compile(r"[*`|<~$&]|\\(?![^\W_])|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])")
_HEADING = ", return over {} new episodes: interquartile mean of the runs [95% bootstrap interval]"


def interquartile_mean(values: ArrayLike) -> np.ndarray:
    """Along the last axis, without the lowest and the highest quarter, rounded down."""
    ordered = np.sort(values, axis=-1)
    count = ordered.shape[-1]
    return ordered[..., count // 4 : count - count // 4].mean(axis=-1)


def bootstrap_interval(values: Sequence[float]) -> tuple[float, float]:
    """The middle 95% of the interquartile means of resampled runs; the same in any order."""
    rng = np.random.default_rng(0)
    resampled = rng.choice(np.sort(values), (_RESAMPLES, len(values)))
    low, high = np.percentile(interquartile_mean(resampled), (2.5, 97.5))
    return float(low), float(high)


def report_text(env: str, episodes: int, variants: Mapping[str, Sequence[Scores | None]]) -> str:
    return f"{_as_text(env)}{_HEADING.format(episodes)}\n\n{markdown_table(variants)}"


def is_report(data: bytes) -> bool:
    """Whether it is what `report_text` gives, with no notes added."""
    heading, *rows = data.decode(errors="replace").splitlines() or [""]
    only_table = all(row.startswith("|") for row in rows if row)
    return only_table and heading.endswith(_HEADING.partition("{}")[2])


def markdown_table(variants: Mapping[str, Sequence[Scores | None]]) -> str:
    """None stands for a run that failed, which is counted but has no score."""
    extra = _digits_that_tell_apart([[*filter(None, runs)] for runs in variants.values()])
    rows = [_HEADER, *(_row(name, runs, extra) for name, runs in variants.items())]
    widths = [max(3, *map(len, column)) for column in zip(*rows)]
    rows.insert(1, ("-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])))
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def score_text(value: float, extra: int = 0) -> str:
    """With at least two significant digits, and `extra` more."""
    if 0 < abs(value) < 1e-6:
        return f"{value:.{1 + extra}e}"
    decimals = 2 if abs(value) < 10 else 1
    if 0 < abs(value) < 0.1:
        decimals = 1 - math.floor(math.log10(abs(value)))
    return f"{value:.{decimals + extra}f}"


def _digits_that_tell_apart(variants: Sequence[Sequence[Scores]]) -> int:
    """The fewest extra digits with which rows of different means look different."""
    means = [interquartile_mean([*zip(*((r.best, r.last) for r in v))]) for v in variants if v]
    distinct = [
        sum(len({score_text(mean, extra) for mean in column}) for column in zip(*means))
        for extra in range(_MOST_EXTRA_DIGITS + 1)
    ]
    return distinct.index(max(distinct))


def _as_text(text: str) -> str:
    """For Markdown, and on one line."""
    escaped = _MARKUP.sub(r"\\\g<0>", text)
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in escaped)


def _row(name: str, runs: Sequence[Scores | None], extra: int) -> tuple[str, ...]:
    done = [run for run in runs if run is not None]
    count = str(len(runs)) if len(done) == len(runs) else f"{len(done)} of {len(runs)}"
    cells = [_as_text(name), count]
    if done:
        for values in ([run.best for run in done], [run.last for run in done]):
            cells += [_estimate(values, extra), score_text(min(values), extra)]
        cells.append(f"{np.median([run.seconds for run in done]):.0f}")
    return (*cells, *["-"] * (len(_HEADER) - len(cells)))


def _estimate(values: Sequence[float], extra: int) -> str:
    middle = score_text(float(interquartile_mean(values)), extra)
    if len(values) == 1:
        return middle
    low, high = bootstrap_interval(values)
    return f"{middle} [{score_text(low, extra)}, {score_text(high, extra)}]"
