"""Playing whole episodes to score a policy."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_dqn._common.means import muted
from parl_dqn.env import protocol
from parl_dqn.env.layers import wrapper_attribute
from parl_dqn.env.masks import MaskFinder
from parl_dqn.env.statistics import EnvStatistics
from parl_dqn.memory.checks import checked_reward
from parl_dqn.sources.source import Source

DEFAULT_MAX_STEPS = 10_000


@dataclass(frozen=True)
class Evaluation:
    """Each episode's raw return and length, and whether the step cap cut it short."""

    returns: list[float]
    lengths: list[int]
    capped: list[bool]

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std(self) -> float:
        return float(np.std(self.returns))

    def __repr__(self) -> str:
        form = ".2g" if 0 < abs(self.mean) < 1 else ".1f"
        text = f"{self.mean:{form}} +/- {self.std:{form}} over {len(self.returns)} episodes"
        return f"{text} ({sum(self.capped)} cut at the step cap)" if any(self.capped) else text


@contextmanager
def lent(source: Source, env: Any) -> Iterator[None]:
    """For playing `env` as the policy of `source` knows it, and leaving no trace in training."""
    statistics, learnt = EnvStatistics(env), source.statistics.observations()
    if source.statistics.of_observations and not statistics.of_observations:
        warnings.warn(
            "the training environment has NormalizeObservation, and this one does not; wrap it "
            "too, and it is given the statistics of training",
            stacklevel=4,
        )
    elif statistics.of_observations and not (learnt or statistics.observations()):
        warnings.warn(
            "there are no statistics for NormalizeObservation, so it gathers new ones as it "
            "goes, and the score may be lower than in training",
            stacklevel=4,
        )
    source.lend(env)
    with statistics.frozen(learnt), muted():
        yield


def play_episodes(
    env: Any, act: Callable[[Any, Any], int], seeds: list[int], max_steps: int | None
) -> Evaluation:
    """`act` takes the environment's observation and action mask."""
    max_steps = max_steps or wrapper_attribute(env, "_max_episode_steps") or DEFAULT_MAX_STEPS
    result, masks = Evaluation([], [], []), MaskFinder(env)
    for seed in seeds:
        obs, info = protocol.reset(env, seed)
        score, length, ended = 0.0, 0, False
        while not ended and length < max_steps:
            action = act(obs, masks.find(obs, info))
            obs, reward, terminated, truncated, info = protocol.step(env, action)
            score += checked_reward(reward)
            length += 1
            ended = terminated or truncated
        result.returns.append(score)
        result.lengths.append(length)
        result.capped.append(not ended)
    return result
