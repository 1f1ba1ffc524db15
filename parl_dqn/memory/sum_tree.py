"""Drawing slots in proportion to their priorities, in O(log capacity)."""

import math
from typing import Any

import numpy as np

from parl_dqn._common.arrays import require_finite
from parl_dqn._common.errors import InputError, whole_number
from parl_dqn.memory import tree_kernels
from parl_dqn.memory.tree_kernels import FANOUT, SUM


class SumTree:
    """Leaves that are laid end to end, on a line as long as their total. A leaf of 0 is empty.

    Args:
        capacity: The number of leaves.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = whole_number("capacity", capacity)
        parents = [math.ceil(self._capacity / FANOUT)]
        while parents[-1] > 1:
            parents.append(math.ceil(parents[-1] / FANOUT))
        ends = np.cumsum([0, *(FANOUT * count for count in parents[1:])], dtype=np.int64)
        self.kernel_arrays = np.zeros(FANOUT * parents[0]), np.zeros((ends[-1] + 1, 3)), ends

    @property
    def capacity(self) -> int:
        return self._capacity

    @property
    def total(self) -> float:
        return float(self.kernel_arrays[1][-1, SUM])

    @property
    def priorities(self) -> np.ndarray:
        """The leaves, read-only."""
        leaves = self.kernel_arrays[0][: self._capacity]
        leaves.flags.writeable = False
        return leaves

    def update(self, slots: Any, priorities: Any) -> None:
        """Sets leaves. Of two values for one slot, the later counts.

        Args:
            slots: Which leaves.
            priorities: Their new lengths.
        """
        slots, priorities = np.ravel(slots), np.asarray(priorities, np.float64).ravel()
        if len(slots) != len(priorities):
            raise InputError(f"got {len(slots)} slots but {len(priorities)} priorities")
        if not len(slots):
            return
        if slots.dtype.kind not in "iu" or slots.min() < 0 or slots.max() >= self._capacity:
            raise InputError(f"slots must be whole numbers from 0 to {self._capacity - 1}")
        require_finite("priorities", priorities)
        if priorities.min() < 0:
            raise InputError(f"priorities must not be negative, but one is {priorities.min()}")
        tree_kernels.write(*self.kernel_arrays, slots.astype(np.int64), priorities)

    def find(self, masses: Any) -> np.ndarray:
        """The slot that each point of the line falls in. It is never an empty one.

        Args:
            masses: Points from 0 to `total`.
        """
        masses = np.asarray(masses, np.float64)
        require_finite("masses", masses)
        if not self.total:
            raise InputError("the sum tree is empty")
        slots = np.empty(masses.size, np.int64)
        tree_kernels.find(*self.kernel_arrays, masses.ravel(), slots)
        return slots.reshape(masses.shape)
