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
    """Storage for stacks of uint8 frames, which keeps each frame once.

    A frame is recognized by its content, and a transition lists its frames. So a stack comes back
    exactly as it went in, whatever the padding or the order of environments.

    Args:
        history: Frames in a stack.
        data_format: "NCHW" or "NHWC": whether the frames are on the first axis or the last.
        window: Among how many of the latest frames a match is sought. It should cover what all
            environments produce during one stack; a smaller one wastes room.
            A memory that can then hold under a third of its `max_size` is refused.
    """

    def __init__(self, history: int = 4, data_format: str = "NCHW", *, window: int = 32) -> None:
        self.history = whole_number("history", history)
        self.data_format = one_of("data_format", data_format, ("NCHW", "NHWC"))
        self.window = whole_number("window", window)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("history", "data_format", "window") and "_frames" in vars(self):
            raise InputError(
                f"{name} cannot be changed once SharedFrames is in use; make a new one"
            )
        super().__setattr__(name, value)

    def bytes_needed(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> int:
        count, size = self._ring_shape(capacity, shape, dtype)
        return count * size + 8 * capacity * (2 * self.history + 1) + 4 * self.window

    def allocate(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._frames = np.zeros(self._ring_shape(capacity, shape, dtype), np.uint8)
        self._positions = np.zeros((capacity, 2 * self.history), np.int64)
        self._written_before = np.zeros(capacity, np.int64)
        self._recent_hashes = np.zeros(self.window, np.uint32)
        self._written, self._shape = 0, shape
        self._channels_first = shape if self.data_format == "NCHW" else (shape[2], *shape[:2])

    def put(self, slot: int, obs: np.ndarray, next_obs: np.ndarray) -> None:
        slots = slice(slot, slot + len(obs))
        self._written = storage_kernels.intern_frames(
            *(self._as_frames(obs), self._as_frames(next_obs), self._frames, self._recent_hashes),
            *(self._written, self._positions[slots], self._written_before[slots]),
        )

    def get(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        positions = self._positions[first]
        positions[:, self.history :] = self._positions[last, self.history :]
        return self._as_stacks(positions)

    def send(self, obs: np.ndarray, next_obs: np.ndarray) -> Any:
        """Each frame travels once. The ring must have room for all that the message names."""
        before = self._written
        self.put(0, obs, next_obs)
        new = np.arange(before, self._written) % len(self._frames)
        return new, self._frames[new], self._positions[: len(obs)].astype(np.int32)

    def receive(self, message: Any) -> np.ndarray:
        new, frames, positions = message
        self._frames[new] = frames
        return self._as_stacks(positions)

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
        for name, own in self._as_saved(state)._filled(slots_used, written).items():
            require_like(f"the memory's {name}", state[name], own.shape, own.dtype)
        positions = state["positions"]
        if (
            written >= 2**62
            or ((positions < 0) | (positions >= len(self._as_saved(state)._frames))).any()
        ):
            raise InputError("the memory's transitions name frames that it does not have")

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self._as_saved(state)))
        self._written = int(state["written"])
        for name, own in self._filled(len(state["positions"]), self._written).items():
            own[...] = state[name]

    def _as_saved(self, state: dict[str, Any]) -> "SharedFrames":
        """It takes on the saved window, and stacks that were saved whole stay so."""
        history = 1 if state["positions"].shape[1:] == (2,) else self.history
        if (history, window := len(state["recent_hashes"])) == (self.history, self.window):
            return self
        saved = SharedFrames(history, self.data_format, window=window)
        saved.allocate(len(self._positions), self._shape, self._frames.dtype)
        return saved

    def _filled(self, slots_used: int, written: int) -> dict[str, np.ndarray]:
        return {
            "frames": self._frames[:written],
            "positions": self._positions[:slots_used],
            "written_before": self._written_before[:slots_used],
            "recent_hashes": self._recent_hashes,
        }

    def _as_frames(self, stacks: np.ndarray) -> np.ndarray:
        stacks = stacks if self.data_format == "NCHW" else np.moveaxis(stacks, -1, -3)
        return np.ascontiguousarray(stacks).reshape(-1, self.history, self._frames.shape[1])

    def _as_stacks(self, positions: np.ndarray) -> np.ndarray:
        frames = self._frames.take(positions.reshape(-1, 2, self.history).swapaxes(0, 1), axis=0)
        stacks = frames.reshape(2, len(positions), *self._channels_first)
        return stacks if self.data_format == "NCHW" else np.moveaxis(stacks, -3, -1)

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
