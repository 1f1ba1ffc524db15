"""How observations are kept: the plain way, with both of a transition's observations whole."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_dqn._common.arrays import require_like
from parl_dqn._common.errors import InputError
from parl_dqn.memory import storage_kernels
from parl_dqn.memory.budget import require_fits

MOST_BITS = 24  # that a float32 holds exactly


class Storage:
    """Observations by slot. The memory checks their shape and dtype, and the slots.

    Args:
        parts: The sizes of a vector's parts: 1 for a number; more for a one-hot code, of which
            only the index is kept; and down to -24 for so many bits, which are kept as one number.
            Once a vector of another form comes, all are kept whole.
    """

    def __init__(self, parts: Sequence[int] | None = None) -> None:
        self._parts = None if parts is None else np.array(parts, np.int64)

    def bytes_needed(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> int:
        return 2 * capacity * math.prod(_kept_shape(shape, self._parts)) * dtype.itemsize

    def allocate(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._shape = shape
        self._pairs = np.zeros((capacity, 2, *_kept_shape(shape, self._parts)), dtype)

    def put(self, slot: int, obs: np.ndarray, next_obs: np.ndarray) -> None:
        """Observations [N, ...], into N slots in a row."""
        stop = slot + len(obs)
        if self._parts is not None:
            packed = np.empty_like(self._pairs[slot:stop])
            if storage_kernels.pack(obs, next_obs, self._parts, packed):
                self._pairs[slot:stop] = packed
                return
            capacity = len(self._pairs)
            require_fits(capacity, 2 * capacity * obs[0].nbytes, known_in_full=True)
            slots = np.arange(capacity)
            self._pairs, self._parts = self.get(slots, slots).swapaxes(0, 1).copy(), None
        self._pairs[slot:stop, 0] = obs
        self._pairs[slot:stop, 1] = next_obs

    def get(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The obs of the `first` slots and the next_obs of the `last`, as [2, B, ...]."""
        pairs = np.empty((2, len(first), *self._pairs.shape[2:]), self._pairs.dtype)
        storage_kernels.gather_pairs(self._pairs, first, last, pairs)
        if self._parts is None:
            return pairs
        out = np.zeros((2, len(first), *self._shape), pairs.dtype)
        storage_kernels.unpack(pairs, self._parts, out)
        return out

    def plain_pairs(self) -> np.ndarray | None:
        """[capacity, 2, size], if kernels may do the work of `put` and `get` on it."""
        if type(self) is Storage and self._parts is None and self._pairs.dtype == np.float32:
            return self._pairs.reshape(len(self._pairs), 2, -1)
        return None

    def holds(self, slot: int) -> bool:
        """Whether the slot's observations are still whole. The oldest are lost first."""
        return True

    def send(self, obs: np.ndarray, next_obs: np.ndarray) -> Any:
        """A compact message for the `receive` of a like storage, which must get all, in order."""
        self.put(0, obs, next_obs)
        return self._pairs[: len(obs)].copy()

    def receive(self, message: Any) -> np.ndarray:
        """obs and next_obs, as [2, N, ...]."""
        self._pairs[: len(message)] = message
        return self.get(slots := np.arange(len(message)), slots)

    def state_dict(self, slots_used: int) -> dict[str, Any]:
        return {"pairs": self._pairs[:slots_used], "parts": self._parts}

    def check_state_dict(self, state: dict[str, Any], slots_used: int) -> None:
        parts = state["parts"]
        if parts is not None and not (
            parts.all()
            and parts.min() >= -MOST_BITS
            and self._shape == (sum(map(abs, parts.tolist())),)
        ):
            raise InputError("the memory's packed parts do not make up its observations")
        shape = slots_used, 2, *_kept_shape(self._shape, parts)
        require_like("the memory's observations", state["pairs"], shape, self._pairs.dtype)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes on the form that the observations were saved in."""
        self._parts = None if state["parts"] is None else np.array(state["parts"], np.int64)
        if state["pairs"].shape[1:] != self._pairs.shape[1:]:
            self.allocate(len(self._pairs), self._shape, self._pairs.dtype)
        self._pairs[: len(state["pairs"])] = state["pairs"]


def _kept_shape(shape: tuple[int, ...], parts: np.ndarray | None) -> tuple[int, ...]:
    return shape if parts is None else parts.shape
