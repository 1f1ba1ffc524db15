"""How observations are kept: flat vectors, of which some stretches are uint8 images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn.memory.frames import SharedFrames
from parl_dqn.memory.storage import Storage

_BYTE = np.dtype(np.uint8)


class ImageParts(Storage):
    """Each image is kept once, as uint8, and the other numbers as they are.

    `images` has each one's start, its size and the number of frames in it. `parts` describes the
    other numbers, as for Storage.
    """

    def __init__(
        self, images: Sequence[tuple[int, int, int]], parts: Sequence[int] | None, window: int
    ) -> None:
        self._places = [slice(start, start + size) for start, size, _ in images]
        self._frame_shapes = [(history, size // history, 1) for _, size, history in images]
        self._frames = [SharedFrames(history, window=window) for *_, history in images]
        self._storages = [*self._frames, Storage(parts)]
        self.history = max(history for *_, history in images)

    def bytes_needed(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> int:
        forms = zip(self._storages, self._forms(shape, dtype))
        return sum(storage.bytes_needed(capacity, *form) for storage, form in forms)

    def allocate(self, capacity: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._others, self._size = self._other_places(shape), shape[0]
        for storage, form in zip(self._storages, self._forms(shape, dtype)):
            storage.allocate(capacity, *form)

    def put(self, slot: int, obs: np.ndarray, next_obs: np.ndarray) -> None:
        for storage, *pair in zip(self._storages, self._split(obs), self._split(next_obs)):
            storage.put(slot, *pair)

    def get(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        return self._joined([storage.get(first, last) for storage in self._storages])

    def send(self, obs: np.ndarray, next_obs: np.ndarray) -> Any:
        pairs = zip(self._storages, self._split(obs), self._split(next_obs))
        return [storage.send(*pair) for storage, *pair in pairs]

    def receive(self, message: Any) -> np.ndarray:
        return self._joined([s.receive(part) for s, part in zip(self._storages, message)])

    def holds(self, slot: int) -> bool:
        return all(frames.holds(slot) for frames in self._frames)

    def state_dict(self, slots_used: int) -> dict[str, Any]:
        return {"storages": [storage.state_dict(slots_used) for storage in self._storages]}

    def check_state_dict(self, state: dict[str, Any], slots_used: int) -> None:
        for storage, part in zip(self._storages, state["storages"], strict=True):
            storage.check_state_dict(part, slots_used)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for storage, part in zip(self._storages, state["storages"]):
            storage.load_state_dict(part)

    def _other_places(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.delete(np.arange(shape[0]), np.r_[tuple(self._places)])

    def _forms(self, shape: tuple[int, ...], dtype: np.dtype) -> list[tuple[Any, np.dtype]]:
        rest = (len(self._other_places(shape)),), dtype
        return [*((frames, _BYTE) for frames in self._frame_shapes), rest]

    def _split(self, obs: np.ndarray) -> list[np.ndarray]:
        images = [obs[:, place].astype(_BYTE) for place in self._places]
        if not all(np.array_equal(image, obs[:, at]) for image, at in zip(images, self._places)):
            raise InputError("an image is not whole numbers from 0 to 255, but its space is uint8")
        return [*images, obs.take(self._others, axis=1)]

    def _joined(self, parts: list[np.ndarray]) -> np.ndarray:
        out = np.empty((2, parts[0].shape[1], self._size), np.float32)
        places: list[Any] = [*self._places, self._others]
        for place, part in zip(places, parts):
            out[:, :, place] = part.reshape(*out.shape[:2], -1)
        return out
