"""Numba compilation with a disk cache."""

import functools
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numba

from parl_dqn._common.kernel_cache import cache_on_disk


def kernel(
    function: Callable[..., Any] | None = None, built_from: Sequence[str] = (), **options: Any
) -> Any:
    """Compiles `function` on first use. It checks no bounds, so its callers must.

    built_from: the files that shape it, other than the `*kernels.py` beside its own.
    """
    if function is None:
        return functools.partial(kernel, built_from=built_from, **options)
    # Numba notices edits to a function's own file only, not to the files of what it calls.
    folder = Path(function.__code__.co_filename).parent
    function.__qualname__ += f"_{_source_checksum(folder, *built_from):x}"
    options = {"nogil": True, "error_model": "numpy", **options}
    compiled = numba.njit(**options)(function)
    if not numba.config.DISABLE_JIT:
        cache_on_disk(compiled)
    return compiled


def helper(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compiles a function that only kernels call; it is cached as part of them."""
    compile_ = numba.njit(error_model="numpy", no_cpython_wrapper=True, **options)
    return compile_ if function is None else compile_(function)


class Bound(functools.partial):
    """A kernel with its first arguments, and without Numba's slow look at the types of all.

    So the rest must be `like` those: arrays of that dtype and number of axes, in C order. A copy or
    a pickle of it is None, and its owner binds anew.
    """

    def __new__(cls, kernel: Any, *fixed: Any, like: tuple[Any, ...]) -> "Bound":
        if not numba.config.DISABLE_JIT:
            kernel = kernel.compile(tuple(map(kernel.typeof_pyval, (*fixed, *like))))
        return super().__new__(cls, kernel, *fixed)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


@functools.cache
def _source_checksum(folder: Path, *others: str) -> int:
    paths = [*sorted(folder.glob("*kernels.py")), *map(Path, others)]
    return zlib.crc32(b"".join(path.read_bytes() for path in paths))
