"""An environment's actions, which count from 0 everywhere inside."""

from typing import Any

import numpy as np
from gymnasium import spaces

from parl_dqn._common.errors import InputError


class Actions:
    """`count` actions. The environment calls the first one `first`."""

    def __init__(self, space: spaces.Space) -> None:
        if not isinstance(space, spaces.Discrete):
            raise InputError(
                f"DQN needs a Discrete action space, not {' '.join(str(space).split())}; wrap the "
                "environment to offer a fixed set of actions (gymnasium.wrappers.DiscretizeAction)"
                ", or use a continuous-control method such as SAC"
            )
        self.space, self.count, self.first = space, int(space.n), int(space.start)

    def index(self, action: Any) -> int:
        if type(action) is int and 0 <= action - self.first < self.count:
            return action - self.first
        given = np.asarray(action)
        if given.size == 1 and given.dtype.kind in "biuf":
            index = given.item() - self.first
            if index in range(self.count):
                return int(index)
        raise InputError(f"{action!r} is not an action of {self.space}")

    def mask(self, mask: Any) -> np.ndarray | None:
        """One environment's mask as a batch, [1, count]."""
        return None if mask is None else self.masks([mask])

    def masks(self, given: Any) -> np.ndarray:
        masks = np.array(given, bool)
        if masks.shape[1:] != (self.count,):
            raise InputError(f"the action mask has shape {masks.shape[1:]}, not ({self.count},)")
        return masks
