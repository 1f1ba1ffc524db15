"""How observations are kept: the plain way, with both of a transition's observations whole."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_dqn._common.arrays import require_like
from parl_dqn._common.errors import InputError
from parl_dqn.memory import storage_kernels
from parl_dqn.memory.budget import require_fits


class Storage:
    """Observations by slot. The memory checks their shape and dtype, and the slots.

    Args:
        parts: The sizes of a vector's parts: 1 for a number, and more for a one-hot code, of which
            only the index is kept. Once a vector of another form comes, all are kept whole.
    """

    def __init__(self, parts: Sequence[int] | None = None) -> None:
        self._edges = None if parts is None else np.cumsum([0, *parts])

    def bytes_needed(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> int:
        return 2 * capacity * math.prod(_kept_shape(shape, self._edges)) * dtype.itemsize

    def allocate(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._shape = shape
        self._pairs = np.zeros((capacity, 2, *_kept_shape(shape, self._edges)), dtype)

    def put(self, slot: int, obs: np.ndarray, next_obs: np.ndarray) -> None:
        """Observations [N, ...], into N slots in a row."""
        stop = slot + len(obs)
        if self._edges is not None:
            packed = np.empty_like(self._pairs[slot:stop])
            if storage_kernels.pack_one_hot(obs, next_obs, self._edges, packed):
                self._pairs[slot:stop] = packed
                return
            capacity = len(self._pairs)
            require_fits(capacity, 2 * capacity * obs[0].nbytes, known_in_full=True)
            self._pairs, self._edges = self.get(np.arange(capacity)).swapaxes(0, 1).copy(), None
        self._pairs[slot:stop, 0] = obs
        self._pairs[slot:stop, 1] = next_obs

    def get(self, slots: np.ndarray) -> np.ndarray:
        """obs and next_obs, as [2, B, ...]."""
        if self._edges is not None:
            out = np.zeros((2, len(slots), *self._shape), self._pairs.dtype)
            storage_kernels.unpack_one_hot(self._pairs, slots, self._edges, out)
            return out
        flat = self._pairs.reshape(len(self._pairs), 2, math.prod(self._shape))
        out = np.empty((2, len(slots), flat.shape[2]), flat.dtype)
        storage_kernels.gather_pairs(flat, slots, out)
        return out.reshape(2, len(slots), *self._shape)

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
        return self.get(np.arange(len(message)))

    def state_dict(self, slots_used: int) -> dict[str, Any]:
        return {"pairs": self._pairs[:slots_used], "edges": self._edges}

    def check_state_dict(self, state: dict[str, Any], slots_used: int) -> None:
        edges = state["edges"]
        if edges is not None and not (
            edges[0] == 0 and (np.diff(edges) > 0).all() and self._shape == (edges[-1],)
        ):
            raise InputError("the memory's one-hot parts do not make up its observations")
        shape = slots_used, 2, *_kept_shape(self._shape, edges)
        require_like("the memory's observations", state["pairs"], shape, self._pairs.dtype)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes on the form that the observations were saved in."""
        self._edges = None if state["edges"] is None else np.array(state["edges"], np.int64)
        if state["pairs"].shape[1:] != self._pairs.shape[1:]:
            self.allocate(len(self._pairs), self._shape, self._pairs.dtype)
        self._pairs[: len(state["pairs"])] = state["pairs"]


def _kept_shape(shape: tuple[int, ...], edges: np.ndarray | None) -> tuple[int, ...]:
    return shape if edges is None else (len(edges) - 1,)
