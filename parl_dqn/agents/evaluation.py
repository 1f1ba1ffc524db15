"""Playing whole episodes to score a policy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_dqn.env.make import wrapper_attribute
from parl_dqn.memory.checks import checked_reward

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
        text = f"{self.mean:.1f} +/- {self.std:.1f} over {len(self.returns)} episodes"
        return f"{text} ({sum(self.capped)} cut at the step cap)" if any(self.capped) else text


def play_episodes(
    env: Any, act: Callable[[Any, Any], int], seeds: list[int], max_steps: int | None
) -> Evaluation:
    """`act` takes the environment's observation and action mask."""
    max_steps = max_steps or wrapper_attribute(env, "_max_episode_steps") or DEFAULT_MAX_STEPS
    result = Evaluation([], [], [])
    for seed in seeds:
        obs, info = env.reset(seed=seed)
        score, length, ended = 0.0, 0, False
        while not ended and length < max_steps:
            obs, reward, terminated, truncated, info = env.step(act(obs, info.get("action_mask")))
            score += checked_reward(reward)
            length += 1
            ended = terminated or truncated
        result.returns.append(score)
        result.lengths.append(length)
        result.capped.append(not ended)
    return result
