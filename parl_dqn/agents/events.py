"""Callbacks that need not run after every step, so that the steps between them run as one chunk."""

import math
from collections.abc import Callable
from typing import Any

from parl_dqn.agents.progress import Progress

_STEPS_BETWEEN_PROGRESS = 200


class Event:
    """It is called once `agent.steps` has reached `step`, and ends the `fit` by returning True."""

    step: float = math.inf
    is_urgent: Callable[[], bool] | None = None  # asked after each step, to be called before then

    def __call__(self, agent: Any) -> bool:
        raise NotImplementedError


class Every(Event):
    """Calls `action` at each multiple of `period`."""

    def __init__(self, period: int, agent: Any, action: Callable[[], Any]) -> None:
        self._period, self._action, self.step = period, action, (agent.steps // period + 1) * period

    def __call__(self, agent: Any) -> bool:
        self._action()
        self.step = (agent.steps // self._period + 1) * self._period
        return False


class ShowProgress(Event):
    def __init__(self, agent: Any, steps: int) -> None:
        self._start, self._bar = agent.steps, Progress(0, steps)
        self.step = agent.steps + _STEPS_BETWEEN_PROGRESS

    def __call__(self, agent: Any, final: bool = False) -> bool:
        self._bar.show(agent.steps - self._start, agent.history, final)
        self.step = agent.steps + _STEPS_BETWEEN_PROGRESS
        return False
