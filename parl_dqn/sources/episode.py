"""One ordinary environment's episode, step by step."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_dqn.sources.queue import TransitionQueue


@dataclass(slots=True)
class Episode:
    """Where it stands. `obs` is None between episodes."""

    obs: Any = None
    length: int = 0
    score: float = 0.0
    raw_obs: Any = None
    mask: np.ndarray | None = None  # [1, A]
    lives: int = 0
    side: int = 1  # -1 while a game's second player is to move; the score is the first one's

    def position(self) -> dict[str, Any]:
        return {"obs": self.obs, "length": self.length, "score": self.score}

    def pass_turn(self, queue: TransitionQueue | None, opponent_next: bool, ended: bool) -> None:
        """In a game, after each `move`."""
        self.side = 1 if ended else -self.side if opponent_next else self.side
        if queue is not None:
            queue.add_to_last("opponent_next", np.array([opponent_next]))

    def move(
        self,
        queue: TransitionQueue | None,
        env: int,
        action: Any,
        reward: float,
        next_obs: np.ndarray,
        terminal: bool,
        ended: bool,
        next_mask: np.ndarray | None,
        lives: int,
    ) -> None:
        """Writes the step straight into the queue's columns: a record of one row would be slow."""
        self.length += 1
        self.score += reward * self.side
        if queue is not None:
            row, to = queue.reserve(1), queue.columns
            to["obs"][row], to["action"][row], to["reward"][row] = self.obs, action, reward
            to["next_obs"][row], to["terminal"][row], to["steps"][row] = next_obs, terminal, 1
            to["length"][row], to["score"][row], to["ended"][row] = self.length, self.score, ended
            to["env"][row], to["life_lost"][row] = env, lives < self.lives
            if next_mask is not None or "next_mask" in to:
                to.write(row, row + 1, {"next_mask": next_mask})
        self.obs, self.mask, self.lives = next_obs, next_mask, lives
        if ended:
            self.obs, self.length, self.score = None, 0, 0.0
