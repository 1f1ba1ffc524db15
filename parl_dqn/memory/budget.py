"""Refusing a memory that could never be filled. NumPy would let it fail hours later."""

from pathlib import Path

import psutil

from parl_dqn._common.errors import InputError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def machine_bytes() -> int:
    """The RAM of the machine, or of the container if that has less."""
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    return min([psutil.virtual_memory().total, *(int(n) for n in limits if n.isdigit())])


def require_fits(max_size: int, needed: int, known_in_full: bool) -> None:
    available = machine_bytes()
    if needed > available:
        raise InputError(
            f"a replay memory of {max_size:,} transitions needs "
            f"{'' if known_in_full else 'at least '}{needed / 2**30:,.1f} GiB, but this machine "
            f"has {available / 2**30:,.1f} GiB; lower memory_size"
        )
