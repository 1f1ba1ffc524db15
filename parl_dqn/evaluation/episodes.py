"""Which episodes are played. Each purpose has a stream of its own, as training has."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from parl_dqn._common.errors import InputError, whole_number

MOST_EPISODES = 2**20
TEST = 0  # the seed that `evaluate` goes by, if it is given none
_PURPOSES = "validation", "confirmation", "recording", "tuning"
_NOT_TRAINING = 3  # an agent's other streams have the numbers below it


class Episode(NamedTuple):
    seed: int
    options: Any = None  # of its `reset`


def seed_for(purpose: str, number: int = 0) -> int:
    """A seed for `evaluate` that nobody would type. `number` picks one of the purpose's streams."""
    return (number * len(_PURPOSES) + _PURPOSES.index(purpose) + 1) << 64


VALIDATION = seed_for("validation")


def episodes_of(seed: int | None, count: int, cases: Any = None) -> list[Episode]:
    """The first `count` of that seed's stream, or one for each case."""
    options = [None] * whole_number("episodes", count, most=MOST_EPISODES)
    options = options if cases is None else checked_cases(cases)
    seed = TEST if seed is None else whole_number("seed", seed, 0)
    seeds = np.random.default_rng([seed, _NOT_TRAINING]).integers(2**31, size=len(options) + 1)
    return [*map(Episode, seeds[1:].tolist(), options)]


def checked_cases(cases: Any) -> list[Any]:
    if isinstance(cases, str | bytes | Mapping) or not isinstance(cases, Iterable):
        raise InputError(
            f"cases must be a list with the options of each reset, not {cases!r:.60}; "
            'for example, [{"file": "a.csv"}, {"file": "b.csv"}]'
        )
    if not (listed := list(cases)):
        raise InputError("cases is empty, so there is nothing to play")
    return listed
