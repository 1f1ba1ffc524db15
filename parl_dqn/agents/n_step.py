"""Turning one environment's steps into n-step transitions."""

from collections import deque
from typing import Any

import numpy as np

from parl_dqn._common.stock import is_stock
from parl_dqn.memory import ReplayMemory


class NStepWindow:
    """Holds the steps that still wait for rewards, and stores each once its return is complete."""

    def __init__(self, n: int) -> None:
        self._n = n
        self._waiting: deque[list[Any]] = deque()  # obs, action, return so far
        self.next_obs: np.ndarray | None = None
        self._next_mask: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self._waiting)

    def push(
        self,
        memory: ReplayMemory,
        gamma: float,
        obs: np.ndarray,
        action: int,
        reward: float,
        next_obs: np.ndarray,
        next_mask: np.ndarray | None,
        terminal: bool,
    ) -> None:
        discounted = reward
        for entry in reversed(self._waiting):
            discounted *= gamma
            entry[2] += discounted
        self._waiting.append([obs, action, reward])
        self.next_obs, self._next_mask = next_obs, next_mask
        if terminal:
            self.flush(memory, terminal=True)
        elif len(self._waiting) == self._n:
            self._store_oldest(memory, False)

    def flush(self, memory: ReplayMemory, terminal: bool = False) -> None:
        """Ends the episode. Unless it is terminal, the shortened returns still bootstrap."""
        while self._waiting:
            self._store_oldest(memory, terminal)

    def state_dict(self) -> dict[str, Any]:
        waiting = [list(entry) for entry in self._waiting]
        return {"waiting": waiting, "next_obs": self.next_obs, "next_mask": self._next_mask}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._waiting = deque(list(entry) for entry in state["waiting"])
        self.next_obs, self._next_mask = state["next_obs"], state["next_mask"]

    def _store_oldest(self, memory: ReplayMemory, terminal: bool) -> None:
        steps = len(self._waiting)
        obs, action, total = self._waiting.popleft()
        next_obs, mask = self.next_obs, self._next_mask
        assert next_obs is not None
        if mask is None and is_stock(memory.append) and memory._dtype is obs.dtype:
            memory._store(obs, action, total, next_obs, terminal, steps)
        else:
            memory.append(obs, action, total, next_obs, terminal, steps=steps, next_mask=mask)
