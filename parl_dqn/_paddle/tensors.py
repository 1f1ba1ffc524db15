"""Paddle's tensors as arrays, and arrays as tensors, without Paddle's slow conversions."""

import ctypes
import functools
import math

import numpy as np
import paddle

from parl_dqn._paddle.private import holder_of


def on_host(tensor: paddle.Tensor) -> bool:
    return bool(tensor.place.is_cpu_place())


def memory_of(tensor: paddle.Tensor) -> np.ndarray:
    """A contiguous float32 tensor's own memory, flat. The array keeps it from being freed."""
    memory = (ctypes.c_float * math.prod(tensor.shape)).from_address(tensor.data_ptr())
    memory.holder = holder_of(tensor)  # type: ignore[attr-defined]
    return np.ctypeslib.as_array(memory)


def as_tensor(array: np.ndarray) -> paddle.Tensor:
    """A copy of a float32 array, in a sixth of the time of `paddle.Tensor`."""
    tensor = _blank(array.shape).clone()
    ctypes.memmove(tensor.data_ptr(), array.tobytes(), array.nbytes)
    return tensor


@functools.lru_cache(maxsize=32)
def _blank(shape: tuple[int, ...]) -> paddle.Tensor:
    return paddle.to_tensor(np.zeros(shape, np.float32), place=paddle.CPUPlace())
