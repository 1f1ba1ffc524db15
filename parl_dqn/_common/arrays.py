"""Small array checks that are cheap enough for the step loop."""

import math
import zipfile
from typing import IO, Any

import numpy as np

from parl_dqn._common.errors import InputError


def as_numbers(name: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return array
    except ValueError:  # ragged, such as the (obs, info) of a reset
        pass
    given = " ".join(repr(value).split())
    raise InputError(f"{name} must be an array of numbers, not {given:.80}")


def as_matrix(rows: np.ndarray) -> np.ndarray:
    """A view of an array in C order, with each row flat."""
    return rows.reshape(len(rows), math.prod(rows.shape[1:]))


def one_number(name: str, value: Any) -> float:
    if (array := as_numbers(name, value)).size != 1:
        raise InputError(f"{name} must be one number, not {array.size}")
    return array.item()


def require_finite(name: str, values: np.ndarray) -> None:
    if values.dtype.kind != "f":
        return
    # A sum is several times quicker than isfinite, which is left to rule out overflow.
    short = values.ndim == 1 and len(values) < 32
    total = sum(values.tolist()) if short else np.vdot(values, values)
    if not math.isfinite(total) and not np.isfinite(values).all():
        raise InputError(f"{name} holds a NaN or an infinite value")


def all_below(values: np.ndarray, count: int) -> bool:
    """Whether each is from 0 to below `count`."""
    return bool(values.min() >= 0 and values.max() < count)


def read_header(npy: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether it is in Fortran's order, and the dtype."""
    if np.lib.format.read_magic(npy) == (1, 0):
        return np.lib.format.read_array_header_1_0(npy)
    return np.lib.format.read_array_header_2_0(npy)


def require_whole_members(archive: zipfile.ZipFile) -> None:
    """Of a .npz file. NumPy would first allocate all that a header declares."""
    for info in (info for info in archive.infolist() if info.filename.endswith(".npy")):
        with archive.open(info) as member:
            shape, _, dtype = read_header(member)
        if not dtype.hasobject and math.prod(shape) * dtype.itemsize > info.file_size:
            raise ValueError(f"{info.filename} is shorter than its header says")


def require_like(name: str, stored: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if stored.shape != shape or stored.dtype != dtype:
        raise InputError(
            f"{name} is {stored.dtype}{list(stored.shape)} in the file, "
            f"but {dtype}{list(shape)} here"
        )
