"""Playing whole episodes to score a policy."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_dqn._common.info_keys import OPPONENT_NEXT
from parl_dqn._common.means import muted
from parl_dqn.env import protocol
from parl_dqn.env.actions import actions_of
from parl_dqn.env.layers import wrapper_attribute
from parl_dqn.env.masks import MaskFinder
from parl_dqn.env.statistics import EnvStatistics
from parl_dqn.memory.checks import checked_reward
from parl_dqn.sources.source import Source

DEFAULT_MAX_STEPS = 10_000

Player = Callable[[Any, Any], Any]  # from the environment's observation and mask to its action


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` gives. `mean` and `std` are those of the returns.

    Attributes:
        returns: Each episode's raw sum of rewards.
        lengths: Each episode's steps.
        capped: Whether the step cap cut it short.
    """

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
    statistics, learnt = EnvStatistics(env), source.task.statistics.observations()
    if statistics.of_observations and not (learnt or statistics.observations()):
        warnings.warn(
            "there are no statistics for NormalizeObservation, so it gathers new ones as it "
            "goes, and the score may be lower than in training",
            stacklevel=4,
        )
    source.mark_shared(env)
    with statistics.frozen(learnt), muted():
        yield


def play_episodes(
    env: Any,
    act: Player,
    seeds: list[int],
    max_steps: int | None,
    begin: Callable[[], Any] = bool,
    opponent: Player | None = None,
    hear: Callable[[Any, Any], Any] = lambda action, reward: None,
) -> Evaluation:
    """`begin` is called at each start. In a game, `act` moves first in the even episodes."""
    max_steps = max_steps or wrapper_attribute(env, "_max_episode_steps") or DEFAULT_MAX_STEPS
    result, masks = Evaluation([], [], []), MaskFinder(env)
    actions = actions_of(env.action_space)
    for number, seed in enumerate(seeds):
        obs, info = protocol.reset(env, seed)
        begin()
        score, length, ended = 0.0, 0, False
        other = opponent if number % 2 else None  # the opponent, while it is to move
        while not ended and length < max_steps:
            action = (other or act)(obs, masks.find(obs, info))
            obs, reward, terminated, truncated, info = protocol.step(
                env, actions.as_sampled(action)
            )
            score += -checked_reward(reward) if other else checked_reward(reward)
            hear(action, reward)
            length += 1
            ended = terminated or truncated
            if opponent and info[OPPONENT_NEXT]:
                other = None if other else opponent
        result.returns.append(score)
        result.lengths.append(length)
        result.capped.append(not ended)
    return result
