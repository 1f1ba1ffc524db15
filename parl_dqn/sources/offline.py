"""Learning with no environment to step."""

from typing import Any

import gymnasium

from parl_dqn._common.errors import InputError
from parl_dqn.sources.source import Act, Source


class NoEnv(gymnasium.Env):
    """Only shows a dataset's spaces."""

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, **options: Any) -> Any:
        raise InputError(
            "this agent has learnt from a dataset alone, so name an environment to play in: "
            "--env ID, or env=... in Python"
        )


class OfflineSource(Source):
    """Its steps hold no transition, so that each one is just an update."""

    stepping, exact = "offline", True

    def step(self, policy: Act, limit: int) -> int:
        return limit
