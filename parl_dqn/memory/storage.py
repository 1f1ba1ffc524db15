"""How observations are kept: the plain way, with both of a transition's observations whole."""

import math
from typing import Any

import numpy as np

from parl_dqn._common.arrays import require_like
from parl_dqn.memory import storage_kernels


class Storage:
    """Observations by slot. The memory checks their shape and dtype, and the slots."""

    def bytes_needed(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> int:
        return 2 * capacity * math.prod(shape) * dtype.itemsize

    def allocate(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._pairs = np.zeros((capacity, 2, *shape), dtype)
        self._flat = self._pairs.reshape(capacity, 2, -1)

    def put(self, slot: int, obs: np.ndarray, next_obs: np.ndarray) -> None:
        self._pairs[slot, 0] = obs
        self._pairs[slot, 1] = next_obs

    def get(self, slots: np.ndarray) -> np.ndarray:
        """obs and next_obs, as [2, B, ...]."""
        out = np.empty((2, len(slots), self._flat.shape[2]), self._flat.dtype)
        storage_kernels.gather_pairs(self._flat, slots, out)
        return out.reshape(2, len(slots), *self._pairs.shape[2:])

    def holds(self, slot: int) -> bool:
        """Whether the slot's observations are still whole. The oldest are lost first."""
        return True

    def state_dict(self, slots_used: int) -> dict[str, Any]:
        return {"pairs": self._pairs[:slots_used]}

    def check_state_dict(self, state: dict[str, Any], slots_used: int) -> None:
        own = self._pairs[:slots_used]
        require_like("the memory's observations", state["pairs"], own.shape, own.dtype)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._pairs[: len(state["pairs"])] = state["pairs"]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_pairs" in state:  # copying turns a view into an array of its own
            self._flat = self._pairs.reshape(self._flat.shape)
