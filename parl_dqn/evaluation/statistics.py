"""95% intervals and p-values, where both the seeds and the episodes are a matter of chance.

Scores are a table with a row for each seed, and a column for each of the episodes that all played.
A two-way analysis of variance splits the variance of their mean into the seeds' part and the
episodes'. Each part is then widened by Student's t for its own degrees of freedom (Banerjee, 1961).
One t for both would be too narrow with few seeds, and so would a bootstrap.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

ALPHA = 0.05
_LEAST_P = 1e-12


class Variance(NamedTuple):
    size: float
    freedom: float


@dataclass(frozen=True)
class Estimate:
    """`parts` is empty where there are too few scores to tell how far off `value` may be."""

    value: float
    parts: Sequence[Variance] = ()

    def margin(self, alpha: float = ALPHA) -> float:
        from scipy.special import stdtrit  # a run needs no more, and scipy.stats is slow to load

        return math.sqrt(sum(size * stdtrit(df, alpha / 2) ** 2 for size, df in self.parts))

    @property
    def interval(self) -> tuple[float, float] | None:
        return (self.value - self.margin(), self.value + self.margin()) if self.parts else None

    @property
    def p_value(self) -> float | None:
        """Two-sided, against a true value of 0: the alpha at which the interval just reaches 0."""
        from scipy.optimize import brentq

        if not self.parts or math.isnan(self.value):
            return None
        if self.margin(_LEAST_P) <= abs(self.value):
            return 0.0 if self.value else 1.0
        if self.margin(1) >= abs(self.value):
            return 1.0
        return math.exp(
            brentq(lambda x: self.margin(math.exp(x)) - abs(self.value), math.log(_LEAST_P), 0)
        )


def mean_of(scores: ArrayLike) -> Estimate:
    """Of [seeds, episodes]; or of [episodes], for one fixed policy such as a rule."""
    return _estimate([np.asarray(scores, float)])


def difference_of(scores: ArrayLike, reference: ArrayLike) -> Estimate:
    """Each is as for `mean_of`, on the same episodes.

    For two fixed policies it is the paired t-test. Where episodes do not matter, it is Welch's.
    """
    return _estimate([np.asarray(scores, float), -np.asarray(reference, float)])


def _estimate(terms: list[np.ndarray]) -> Estimate:
    """Of the sum of the terms' means."""
    by_episode = np.sum([np.atleast_2d(term).mean(axis=0) for term in terms], axis=0)
    value, trained = float(by_episode.mean()), [term for term in terms if term.ndim == 2]
    if any(len(table) < 2 for table in trained):
        return Estimate(value)
    parts = [_of_seeds(trained)] if trained else []
    if (episodes := len(by_episode)) > 1:
        # What is particular to one seed on one episode is in the seeds' part already.
        counted = sum(_residual_variance(table) / len(table) for table in trained)
        size = max(by_episode.var(ddof=1) - counted, 0) / episodes
        parts.append(Variance(float(size), episodes - 1))
    return Estimate(value, parts)


def _of_seeds(tables: list[np.ndarray]) -> Variance:
    """With the degrees of freedom of Welch and Satterthwaite."""
    sizes = np.array([table.mean(axis=1).var(ddof=1) / len(table) for table in tables])
    freedoms = np.array([len(table) - 1 for table in tables])
    if not sizes.sum():
        return Variance(0.0, freedoms.sum())
    return Variance(float(sizes.sum()), 1 / np.sum((sizes / sizes.sum()) ** 2 / freedoms))


def _residual_variance(table: np.ndarray) -> float:
    rest = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    return float(np.sum(rest**2) / np.prod(np.subtract(table.shape, 1)))
