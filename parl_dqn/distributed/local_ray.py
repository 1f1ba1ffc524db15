"""A Ray on this machine alone. Ray has arguments for little of this, so its start is patched."""

import logging
import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import psutil
import ray

from parl_dqn._common import replacing
from parl_dqn._common.errors import InputError
from parl_dqn._common.machine import machine_bytes
from parl_dqn.distributed.ray_names import DASHBOARD, ON_CLUSTER, POPEN
from parl_dqn.distributed.reaper import reaper_of

_LEAST_BYTES_A_WORKER = 200 * 2**20  # Python with Paddle loaded
_OBJECT_STORE_BYTES = 2**29  # for weights and shipments; Ray would set aside 30% of the RAM


def start(cpus: int) -> AbstractContextManager[Any]:
    """Returns the reaper of its processes."""
    if (needed := cpus * _LEAST_BYTES_A_WORKER) > machine_bytes():
        raise InputError(
            f"{cpus:,} workers need at least {needed / 2**30:,.0f} GiB, but this machine has "
            f"{machine_bytes() / 2**30:,.0f} GiB; ask for fewer, or give --ray-address"
        )
    others = set(psutil.Process().children())
    variables = {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "RAY_worker_niceness": "0",  # at Ray's 15, any other job on the machine would starve them
    }
    with on_loopback(), without_dashboard(), _in_own_sessions(), replacing.environment(variables):
        ray.init(
            "local",
            num_cpus=cpus,
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            logging_level=logging.ERROR,
        )
        return reaper_of(set(psutil.Process().children()) - others)


@contextmanager
def on_loopback() -> Iterator[None]:
    """Otherwise Ray turns 127.0.0.1 into the machine's outside address.

    It reads the variable on import, so that serves only the processes that it starts.
    """
    with (
        replacing.environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}),
        replacing.named(ON_CLUSTER, False),
    ):
        yield


def without_dashboard() -> AbstractContextManager[Any]:
    """`include_dashboard=False` leaves a process that calls the clouds' metadata addresses."""
    return replacing.named(DASHBOARD, lambda *_, **__: None)


def _in_own_sessions() -> AbstractContextManager[Any]:
    """A signal to the whole process group would end Ray, and with it a learner that is saving."""
    return replacing.named(POPEN, partial(pkgutil.resolve_name(POPEN), start_new_session=True))
