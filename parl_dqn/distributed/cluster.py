"""Starting a local Ray or joining a cluster, and leaving no process behind."""

import logging
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import psutil
import ray
from ray.exceptions import RayError

from parl_dqn import __version__
from parl_dqn._common.errors import InputError
from parl_dqn._common.modules import own_modules
from parl_dqn.distributed.reaper import reaper_of
from parl_dqn.memory.budget import machine_bytes

_SECONDS_TO_ANSWER = 5
_LEAST_BYTES_A_WORKER = 200 * 2**20  # Python with Paddle loaded
_OBJECT_STORE_BYTES = 2**29  # for weights and shipments; Ray would set aside 30% of the RAM


@contextmanager
def connected(address: str | None, local_cpus: int) -> Iterator[None]:
    """A Ray that the program has connected to by itself is used as it is, and left running."""
    if ray.is_initialized():
        yield
        return
    address = (address or "local").strip()
    with ExitStack() as stack:
        try:
            with _keeping_sigterm():
                if address == "local":
                    stack.enter_context(_start(local_cpus))
                else:
                    _join(address)
            yield
        finally:
            ray.shutdown(wait_for_processes=True)


def cluster_cpus() -> int:
    return max(1, int(ray.cluster_resources().get("CPU", 0)))


def require_same_version(drivers: str) -> None:
    if drivers != __version__:
        raise InputError(
            f"{socket.gethostname()} has parl_dqn {__version__}, not {drivers}; "
            "install the same version on every node"
        )


@contextmanager
def on_loopback() -> Iterator[None]:
    """Ray has no argument for this: it turns 127.0.0.1 into the machine's outside address.

    Its variable is read on import, so it serves only the processes that Ray starts.
    """
    with (
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
    ):
        yield


@contextmanager
def without_dashboard() -> Iterator[None]:
    """`include_dashboard=False` leaves a process that calls the clouds' metadata addresses."""
    with patch("ray._private.node.Node.start_api_server"):
        yield


def _start(cpus: int) -> AbstractContextManager[Any]:
    """Returns the reaper of its processes."""
    if (needed := cpus * _LEAST_BYTES_A_WORKER) > machine_bytes():
        raise InputError(
            f"{cpus:,} workers need at least {needed / 2**30:,.0f} GiB, but this machine has "
            f"{machine_bytes() / 2**30:,.0f} GiB; ask for fewer, or give --ray-address"
        )
    others = set(psutil.Process().children())
    variables = {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),  # to find users' modules
        "RAY_worker_niceness": "0",  # at Ray's 15, any other job on the machine would starve them
    }
    with on_loopback(), without_dashboard(), patch.dict(os.environ, variables):
        _init(
            "local",
            num_cpus=cpus,
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
        )
        return reaper_of(set(psutil.Process().children()) - others)


def _join(address: str) -> None:
    with ExitStack() as stack:
        if address != "auto" and ip_address(_reach(address)).is_loopback:
            stack.enter_context(on_loopback())
        # With `py_modules`, a node's own, older file at the same path would win.
        code = stack.enter_context(tempfile.TemporaryDirectory())
        for path in own_modules():
            copy = partial(shutil.copytree, dirs_exist_ok=True) if path.is_dir() else shutil.copy
            copy(path, Path(code, path.name))
        try:
            _init(address, runtime_env={"working_dir": code})
        except (ConnectionError, RuntimeError, ValueError, RayError) as error:
            raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None


def _reach(address: str) -> str:
    """The IP address that answers. Ray itself would go on trying for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port) or parts.path:
        raise InputError(f"ray_address must be HOST:PORT, auto or local, not {address!r}")
    try:
        with socket.create_connection((host, port), _SECONDS_TO_ANSWER) as connection:
            return connection.getpeername()[0]
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"no Ray cluster answers at {address} ({error}); "
            "give another --ray-address, or 'local' for this machine"
        ) from None


def _init(address: str, **options: Any) -> None:
    ray.init(address, logging_level=logging.ERROR, **options)


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """`ray.init` sets a handler that exits at once, where a run would save first."""
    before = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.SIG_DFL if before is None else before)
