"""The arrays behind a plan's addresses."""

from collections.abc import Iterable, Mapping

import numpy as np

from parl_dqn.compiler.cpu.vector_kernels import LANES
from parl_dqn.compiler.views import Buffer, View, merged, offsets


class Memory:
    """Keeps alive whatever it gives the address of."""

    def __init__(self, owners: Mapping[Buffer, Buffer]) -> None:
        self._owners = owners
        self._arrays: dict[Buffer, np.ndarray] = {}
        self._tables: dict[tuple[tuple[int, int], ...], int] = {}
        self._kept: list[np.ndarray] = []
        self.status = self.keep(np.zeros(1, np.float32))  # 1 once a check has failed

    def owner(self, view: View) -> Buffer:
        return self._owners.get(view.buffer, view.buffer)

    def array(self, view: View) -> np.ndarray:
        view.require_inside()
        flat = self._flat(self.owner(view))[view.offset :]  # a negative stride goes back from there
        strides = [stride * flat.itemsize for stride in view.strides]
        return np.lib.stride_tricks.as_strided(flat, view.shape, strides)

    def address(self, view: View) -> int:
        flat = self._flat(self.owner(view))
        return flat.ctypes.data + flat.itemsize * view.offset

    def table(self, axes: Iterable[tuple[int, int]]) -> int:
        """Offsets. A tile reads whole vectors of them, so the last is repeated past the end."""
        key = tuple(merged(axes))
        if key not in self._tables:
            table = offsets(key)
            self._tables[key] = self.keep(np.concatenate([table, np.full(LANES, table[-1])]))
        return self._tables[key]

    def keep(self, array: np.ndarray) -> int:
        self._kept.append(array)
        return array.ctypes.data

    def _flat(self, buffer: Buffer) -> np.ndarray:
        if buffer not in self._arrays:
            data = _aligned(buffer) if buffer.data is None else buffer.data
            fits = (data.shape, data.dtype) == ((buffer.size,), buffer.dtype)
            if not (fits and data.flags.c_contiguous):
                raise ValueError("a buffer is not the contiguous array that it should be")
            self._arrays[buffer] = data
        return self._arrays[buffer]


def _aligned(buffer: Buffer) -> np.ndarray:
    """Zeros that start on a cache line."""
    padded = np.zeros(buffer.size + 64, buffer.dtype)
    skip = -padded.ctypes.data % 64 // padded.itemsize
    return padded[skip : skip + buffer.size]
