"""In self-play, the score against the policies of the last few evaluations."""

from typing import Any

import numpy as np

from parl_dqn.agents.dqn_agent import DQNAgent
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.building.parts import build_algorithm
from parl_dqn.core.model import get_weights, set_weights
from parl_dqn.env.task import Task
from parl_dqn.evaluation.episodes import VALIDATION

COLUMN = "vs_earlier"
OPENING = 2  # random moves, or two greedy players would repeat one game
_KEPT = 4


class EarlierSelves:
    def __init__(self, agent: DQNAgent) -> None:
        self._agent, self.weights = agent, list[dict[str, Any]]()
        with globals_untouched():
            task = Task(agent.training_loop.task.env)  # only for its spaces
            self._rival = DQNAgent(build_algorithm(agent.settings, task), task, memory_size=1)

    def play(self, env: Any) -> float | None:
        """The mean return against them, if there are any. The agent then becomes one of them."""
        agent, settings, means = self._agent, self._agent.settings, []
        games = 2 * max(1, settings.eval_episodes // (2 * _KEPT))  # as many from each side
        options = {
            "opponent": self._rival,
            "opening": OPENING,
            "seed": VALIDATION,
            "max_steps": settings.eval_max_steps,
        }
        for weights in self.weights:
            set_weights(self._rival.alg.model, weights)
            means.append(agent.evaluate(env, games, **options).mean)
        self.weights = [*self.weights, get_weights(agent.alg.model)][-_KEPT:]
        return float(np.mean(means)) if means else None
