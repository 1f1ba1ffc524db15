"""How observations are kept: each frame of an image stack once."""

import math
from typing import Any

import numpy as np

from parl_dqn._common.arrays import require_like
from parl_dqn._common.errors import InputError, one_of, whole_number
from parl_dqn.memory import storage_kernels
from parl_dqn.memory.storage import Storage

# An episode has one frame more than it has transitions. At 84x84 this leaves room for episodes of
# 16 steps on average; with shorter ones the oldest transitions leave a little early.
_SPARE_BYTES_PER_TRANSITION = 450
_LEAST_SPARE_SHARE = 0.05


class SharedFrames(Storage):
    """Storage for uint8 images whose channels are a history of `history` frames.

    A frame is recognized by its content, among the last `window` that were stored, and a
    transition lists its frames. So a stack comes back exactly as it went in, whatever the padding,
    the n-step span or the order of environments. `window` should cover what all environments
    produce during one stack plus one n-step span; a smaller one wastes room but is still right.
    """

    def __init__(self, history: int = 4, data_format: str = "NCHW", *, window: int = 32) -> None:
        self.history = whole_number("history", history)
        self.data_format = one_of("data_format", data_format, ("NCHW", "NHWC"))
        self.window = whole_number("window", window)

    def bytes_needed(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> int:
        count, size = self._ring_shape(capacity, shape, dtype)
        return count * size + 8 * capacity * (2 * self.history + 1) + 4 * self.window

    def allocate(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._frames = np.zeros(self._ring_shape(capacity, shape, dtype), np.uint8)
        self._positions = np.zeros((capacity, 2 * self.history), np.int64)
        self._written_before = np.zeros(capacity, np.int64)
        self._recent_hashes = np.zeros(self.window, np.uint32)
        self._written = 0
        channels_first = shape if self.data_format == "NCHW" else (shape[2], *shape[:2])
        self._pair = np.zeros((2, *channels_first), np.uint8)

    def put(self, slot: int, obs: np.ndarray, next_obs: np.ndarray) -> None:
        pair = self._in_own_format(self._pair)
        pair[0], pair[1] = obs, next_obs
        self._written_before[slot] = self._written
        self._written = storage_kernels.intern_frames(
            self._pair.reshape(-1, self._frames.shape[1]),
            self._frames,
            self._recent_hashes,
            self._written,
            self._positions[slot],
        )

    def get(self, slots: np.ndarray) -> np.ndarray:
        positions = self._positions[slots].reshape(len(slots), 2, -1).swapaxes(0, 1)
        frames = self._frames.take(positions, axis=0)
        return self._in_own_format(frames.reshape(2, len(slots), *self._pair.shape[1:]))

    def holds(self, slot: int) -> bool:
        oldest_possible = max(0, self._written_before[slot] - len(self._recent_hashes))
        return self._written - oldest_possible <= len(self._frames)

    def state_dict(self, slots_used: int) -> dict[str, Any]:
        return {
            "written": self._written,
            **self._filled(slots_used, self._written),
        }

    def check_state_dict(self, state: dict[str, Any], slots_used: int) -> None:
        written = whole_number("the memory's frame count", state["written"], 0)
        for name, own in self._filled(slots_used, written).items():
            require_like(f"the memory's {name}", state[name], own.shape, own.dtype)
        positions = state["positions"]
        if written >= 2**62 or ((positions < 0) | (positions >= len(self._frames))).any():
            raise InputError("the memory's transitions name frames that it does not have")

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._written = int(state["written"])
        for name, own in self._filled(len(state["positions"]), self._written).items():
            own[...] = state[name]

    def _filled(self, slots_used: int, written: int) -> dict[str, np.ndarray]:
        return {
            "frames": self._frames[:written],
            "positions": self._positions[:slots_used],
            "written_before": self._written_before[:slots_used],
            "recent_hashes": self._recent_hashes,
        }

    def _in_own_format(self, channels_first: np.ndarray) -> np.ndarray:
        return channels_first if self.data_format == "NCHW" else np.moveaxis(channels_first, -3, -1)

    def _ring_shape(
        self, capacity: int, shape: tuple[int, ...], dtype: np.dtype
    ) -> tuple[int, int]:
        axis = 0 if self.data_format == "NCHW" else 2
        if dtype != np.uint8 or len(shape) != 3 or shape[axis] % self.history:
            raise InputError(
                f"SharedFrames holds uint8 {self.data_format} images whose channels divide into "
                f"{self.history} frames, not {dtype}{list(shape)}"
            )
        size = math.prod(shape) // self.history
        spare = min(max(_SPARE_BYTES_PER_TRANSITION / size, _LEAST_SPARE_SHARE), 1.0)
        return math.ceil(capacity * (1 + spare)) + self.window + 2 * self.history, size
