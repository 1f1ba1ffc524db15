"""What this process may use: the machine's cores and RAM, or its container's share of them."""

import math
import os
from pathlib import Path

import psutil

from parl_dqn._common.errors import InputError

MOST_THREADS = 1024
_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    cores = psutil.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    quota = _limits("cpu.max") or _limits("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(cores, max(1, math.ceil(quota[0] / quota[1]))) if len(quota) == 2 else cores


def machine_bytes() -> int:
    limits = _limits("memory.max", "memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *limits])


def require_ram(what: str, needed: float, remedy: str, known_in_full: bool = False) -> None:
    """Before anything is built: pages are given lazily, so it could fail hours later."""
    if needed > (available := machine_bytes()):
        raise InputError(
            f"{what} needs {'' if known_in_full else 'at least '}{needed / 2**30:,.1f} GiB, but "
            f"this machine has {available / 2**30:,.1f} GiB; lower {remedy}"
        )


def _limits(*names: str) -> list[int]:
    """The numbers in those files. No limit is written as "max" or as -1."""
    paths = (_CGROUP / name for name in names)
    words = [word for path in paths if path.exists() for word in path.read_text().split()]
    return [int(word) for word in words if word.isdigit()]
