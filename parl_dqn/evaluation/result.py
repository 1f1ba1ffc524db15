"""What an evaluation gives."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from parl_dqn._common.info_keys import PREFIX
from parl_dqn.evaluation.statistics import mean_of


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` gives. `mean`, `std` and `interval` are those of the returns.

    Attributes:
        returns: Each episode's raw sum of rewards.
        lengths: Each episode's steps.
        capped: Whether the step cap cut it short.
        seeds: The seed that each episode's `reset` got.
        info: Under each key, the number in each episode's last `info`, or NaN where it had none.
    """

    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    capped: list[bool] = field(default_factory=list)
    seeds: list[int] = field(default_factory=list)
    info: dict[str, list[float]] = field(default_factory=dict)

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std(self) -> float:
        return float(np.std(self.returns))

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of the mean, by Student's t. A single episode has none."""
        return mean_of(self.returns).interval

    def add(self, score: float, length: int, capped: bool, seed: int, info: Any) -> None:
        numbers = numbers_in(info)
        for key in [*self.info, *(key for key in numbers if key not in self.info)]:
            self.info.setdefault(key, [math.nan] * len(self.seeds)).append(
                numbers.get(key, math.nan)
            )
        self.returns.append(score)
        self.lengths.append(length)
        self.capped.append(capped)
        self.seeds.append(seed)

    def first(self, count: int) -> "Evaluation":
        info = {key: values[:count] for key, values in self.info.items()}
        return Evaluation(
            self.returns[:count],
            self.lengths[:count],
            self.capped[:count],
            self.seeds[:count],
            info,
        )

    def as_json(self) -> dict[str, Any]:
        """JSON has no NaN."""
        info = {k: [x if math.isfinite(x) else None for x in xs] for k, xs in self.info.items()}
        return {**vars(self), "info": info}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Evaluation":
        info = {key: np.array(xs, float).tolist() for key, xs in values["info"].items()}
        return cls(**{**values, "info": info})

    def __repr__(self) -> str:
        form = ".2g" if 0 < abs(self.mean) < 1 else ".1f"
        text = f"{self.mean:{form}} +/- {self.std:{form}} over {len(self.returns)} episodes"
        return f"{text} ({sum(self.capped)} cut at the step cap)" if any(self.capped) else text


def numbers_in(info: Mapping[Any, Any]) -> dict[str, float]:
    """The entries that are one number or one truth value, but for our own."""
    return {
        str(key): float(np.asarray(value).item())
        for key, value in info.items()
        if _is_number(value) and not str(key).startswith(PREFIX)
    }


def _is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.size == 1 and value.dtype.kind in "biuf"
    return isinstance(value, int | float)
