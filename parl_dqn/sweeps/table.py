"""A sweep's scores as a table, with the statistics of Agarwal et al. (2021)."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from parl_dqn.sweeps.trial import Scores

_RESAMPLES = 10_000
_HEADER = ("variant", "runs", "best weights", "lowest", "last weights", "lowest", "s a run")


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


def markdown_table(variants: Mapping[str, Sequence[Scores | None]]) -> str:
    """None stands for a run that failed, which is counted but has no score."""
    rows = [_HEADER, *(_row(name, runs) for name, runs in variants.items())]
    widths = [max(3, *map(len, column)) for column in zip(*rows)]
    rows.insert(1, ("-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])))
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def score_text(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 10 else f"{value:.1f}"


def _row(name: str, runs: Sequence[Scores | None]) -> tuple[str, ...]:
    done = [run for run in runs if run is not None]
    count = str(len(runs)) if len(done) == len(runs) else f"{len(done)} of {len(runs)}"
    cells = [name.replace("|", r"\|"), count]
    if done:
        for values in ([run.best for run in done], [run.last for run in done]):
            cells += [_estimate(values), score_text(min(values))]
        cells.append(f"{np.median([run.seconds for run in done]):.0f}")
    return (*cells, *["-"] * (len(_HEADER) - len(cells)))


def _estimate(values: Sequence[float]) -> str:
    middle = score_text(float(interquartile_mean(values)))
    if len(values) == 1:
        return middle
    low, high = bootstrap_interval(values)
    return f"{middle} [{score_text(low)}, {score_text(high)}]"
