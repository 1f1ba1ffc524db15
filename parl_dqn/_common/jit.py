"""Numba compilation with a disk cache."""

import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compiles `function` on first use. It checks no bounds, so its callers must."""
    if function is None:
        return functools.partial(kernel, **options)
    # Numba notices edits to a function's own file only, not to the files of what it calls.
    function.__qualname__ += f"_{_source_checksum(Path(function.__code__.co_filename).parent):x}"
    options.update(nogil=True, error_model="numpy")
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return numba.njit(**options)(function)


def helper(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compiles a function that only kernels call; it is cached as part of them."""
    compile_ = numba.njit(error_model="numpy", no_cpython_wrapper=True, **options)
    return compile_ if function is None else compile_(function)


@functools.cache
def _source_checksum(folder: Path) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*kernels.py"))))
