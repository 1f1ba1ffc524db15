"""best.npz: the weights of a run's best evaluation, which stay until they are beaten."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn.migrations.checkpoints import upgrade_best_facts
from parl_dqn.runs.folder import RunFolder
from parl_dqn.state.archive import read_archive, read_facts, write_archive


class Best:
    """`score` is None where there is no environment to evaluate in. The latest is then the best."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self.step: int | None = None
        self.score: float | None = None
        self.weights: dict[str, np.ndarray] | None = None
        self.is_stale = False  # whether `score` may be from other episodes than the next one's

    def is_beaten_by(self, step: int | None, score: float | None) -> bool:
        """Of equal scores the later wins: it has seen more of the environment."""
        return _rank(step, score) >= _rank(self.step, self.score)

    def take(self, step: int | None, score: float | None, weights: dict[str, Any] | None) -> None:
        self.step, self.score, self.weights = step, score, weights and in_memory(weights)

    def take_file_if_better(self) -> None:
        """A run that was killed may have found better weights after its last checkpoint."""
        with suppress(InputError, TypeError):
            facts = upgrade_best_facts(read_facts(self._folder.best, "weights"), self.state_dict())
            step, score = facts["step"], facts["return"]
            if self.is_beaten_by(step, score):
                self.take(step, score, read_archive(self._folder.best, "weights"))

    def write(self) -> None:
        if (weights := self.weights) is not None:
            facts = {"step": self.step, "return": self.score}
            self._folder.write("best", lambda path: write_archive(path, "weights", weights, facts))

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.step, "return": self.score, "weights": self.weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.take(state["step"], state["return"], state["weights"])


def in_memory(weights: dict[str, Any]) -> dict[str, np.ndarray]:
    """A copy, since a mapped array would keep the old file on the disk."""
    return {name: np.array(array) for name, array in weights.items()}


def _rank(step: int | None, score: float | None) -> tuple[float, int]:
    return -math.inf if score is None else score, step or 0
