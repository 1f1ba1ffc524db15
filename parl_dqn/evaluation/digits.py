"""Scores as text."""

import math

from parl_dqn.evaluation.statistics import Estimate


def score_text(value: float, extra: int = 0, beside: float = 0.0) -> str:
    """With at least two significant digits, and `extra` more; or with the decimals of `beside`."""
    size = max(abs(value), abs(beside))
    if 0 < size < 1e-6:
        return f"{value:.{1 + extra}e}"
    decimals = 2 if size < 10 else 1
    if 0 < size < 0.1:
        decimals = 1 - math.floor(math.log10(size))
    return f"{value + 0.0:.{decimals + extra}f}"


def estimate_text(estimate: Estimate, extra: int = 0) -> str:
    size = abs(estimate.value) + estimate.margin()
    ends = ", ".join(score_text(end, extra, size) for end in estimate.interval or ())
    return score_text(estimate.value, extra, size) + (ends and f" [{ends}]")
