"""How many threads the fused backend uses, and the pool that holds them."""

import os
from concurrent.futures import ThreadPoolExecutor

from parl_dqn._common.errors import whole_number
from parl_dqn._common.machine import MOST_THREADS, usable_cores

_MOST_BY_DEFAULT = 8  # a batch of 32 has too few tasks for more

_count = 0
_pool: ThreadPoolExecutor | None = None


def set_num_threads(count: int | None) -> None:
    """Sets the fused backend's threads. Results are the same, bit for bit, for any count.

    Args:
        count: None means one a usable core, up to 8. Small networks use one thread regardless.
    """
    global _count
    if count is None:
        count = min(usable_cores(), _MOST_BY_DEFAULT)
    _count = whole_number("threads", count, most=MOST_THREADS)
    _forget_pool()


def num_threads() -> int:
    if not _count:
        set_num_threads(None)
    return _count


def pool() -> ThreadPoolExecutor:
    """The threads that help the calling one."""
    global _pool
    if _pool is None:
        _pool = ThreadPoolExecutor(num_threads() - 1, "parl_dqn")
    return _pool


def _forget_pool() -> None:
    global _pool
    _pool = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_pool)  # a child inherits no threads
