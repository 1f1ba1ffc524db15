"""What brings an environment back: where its random streams were, and the actions since."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from parl_dqn.env.streams import as_data

MOST_REPLAYED_STEPS = 50_000
MOST_REPLAYED_AT_ONCE = 20_000_000  # for a native vector environment, whose steps cost little


@dataclass(slots=True)
class Recording:
    """It starts at the reset that had `seed`; or, if it has `streams`, at a later, plain one."""

    seed: int | None = None  # None before the first reset
    statistics: dict[str, Any] = field(default_factory=dict)  # of its wrappers, before the reset
    streams: dict[str, Any] | None = None
    actions: array | None = field(default_factory=lambda: array("i"))  # None after too many
    steps: int = 0

    def add(self, actions: Iterable[int], steps: int, limit: float) -> None:
        if self.steps >= limit:
            self.actions = None
        elif self.actions is not None:
            self.actions.extend(actions)
        self.steps += steps

    def state_dict(self) -> dict[str, Any]:
        return {
            **{"seed": self.seed, "statistics": self.statistics, "steps": self.steps},
            "streams": self.streams and as_data(self.streams),
            "actions": None if self.actions is None else np.array(self.actions),
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> "Recording":
        if (actions := state["actions"]) is not None:
            actions = array("i", actions.astype(np.intc).tobytes())
        return cls(state["seed"], state["statistics"], state["streams"], actions, state["steps"])
