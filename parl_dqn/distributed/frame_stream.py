"""Observations on their way from an actor to the learner: each frame once, and its number."""

from typing import NamedTuple

import numpy as np

from parl_dqn.memory import SharedFrames
from parl_dqn.memory.storage import Storage


class Layout(NamedTuple):
    """An observation is `history` frames, side by side along `axis`."""

    history: int
    axis: int

    @classmethod
    def of(cls, storage: Storage | None) -> "Layout":
        if isinstance(storage, SharedFrames):
            return cls(storage.history, 0 if storage.data_format == "NCHW" else 2)
        return cls(1, 0)


class Packed(NamedTuple):
    kept: int  # how many of the frames sent before may still be named
    frames: np.ndarray  # the new ones
    numbers: np.ndarray  # [observations, history], counting from the first that is kept


class FrameSender:
    """Sends no frame again that is among the last `window` it sent."""

    def __init__(self, layout: Layout, window: int) -> None:
        self._layout, self._window = layout, window
        self._sent: list[bytes] = []

    def pack(self, observations: np.ndarray) -> Packed:
        history, axis = self._layout
        frames = np.stack(np.split(observations, history, axis + 1), 1)
        known = {frame: number for number, frame in enumerate(self._sent[-self._window :])}
        kept, shape = len(known), frames.shape[2:]
        numbers = [known.setdefault(f.tobytes(), len(known)) for f in frames.reshape(-1, *shape)]
        self._sent = list(known)
        new = np.frombuffer(b"".join(self._sent[kept:]), frames.dtype).reshape(-1, *shape)
        return Packed(kept, new, np.array(numbers, np.int32).reshape(-1, history))


class FrameReceiver:
    """Serves one sender, whose every message it must get, in order."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._frames: np.ndarray | None = None

    def unpack(self, packed: Packed) -> np.ndarray:
        before = packed.frames[:0] if self._frames is None else self._frames
        self._frames = np.concatenate([before[len(before) - packed.kept :], packed.frames])
        return np.concatenate(list(self._frames[packed.numbers.T]), self._layout.axis + 1)
