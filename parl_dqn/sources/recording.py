"""What brings an environment back: its last seed, and the actions since."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

MOST_REPLAYED_STEPS = 50_000
MOST_REPLAYED_AT_ONCE = 20_000_000  # for a native vector environment, whose steps cost little


@dataclass(slots=True)
class Recording:
    """A seeded reset and every action since, or no seed: before a reset, or after too many."""

    seed: int | None = None
    actions: array = field(default_factory=lambda: array("i"))
    steps: int = 0
    statistics: dict[str, Any] = field(default_factory=dict)  # of its wrappers, before the reset

    def add(self, actions: Iterable[int], steps: int, limit: float) -> None:
        if self.steps < limit and self.seed is not None:
            self.actions.extend(actions)
        elif self.seed is not None:
            self.seed, self.actions = None, array("i")
        self.steps += steps

    def state_dict(self) -> dict[str, Any]:
        state = {"seed": self.seed, "actions": np.array(self.actions), "steps": self.steps}
        return state | ({"statistics": self.statistics} if self.statistics else {})

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> "Recording":
        actions = array("i", state["actions"].astype(np.intc).tobytes())
        return cls(state["seed"], actions, state["steps"], state.get("statistics", {}))
