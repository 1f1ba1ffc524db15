"""Joining a Ray cluster, with the user's own code."""

import logging
import os
import pkgutil
import shutil
import socket
import tempfile
from contextlib import nullcontext
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError

from parl_dqn._common.errors import InputError
from parl_dqn._common.modules import own_modules
from parl_dqn.distributed.local_ray import on_loopback
from parl_dqn.distributed.ray_names import ADDRESS

_SECONDS_TO_ANSWER = 5
# Ray speaks HTTP/2, where a server's first frame has its settings.
_GREETING, _FRAME_HEADER_BYTES, _SETTINGS = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 9, b"\x04"


def join(address: str) -> None:
    try:
        if address == "auto":
            address = pkgutil.resolve_name(ADDRESS)(address, None) or address
        is_here = ip_address(_reach(address)).is_loopback
        with tempfile.TemporaryDirectory() as code, on_loopback() if is_here else nullcontext():
            copy_own_modules(Path(code))
            # With `py_modules`, a node's own, older file at the same path would win.
            ray.init(address, runtime_env={"working_dir": code}, logging_level=logging.ERROR)
    except InputError:
        raise
    except (ConnectionError, RuntimeError, ValueError, RayError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None


def copy_own_modules(folder: Path) -> None:
    hidden = shutil.ignore_patterns(".*", "__pycache__")  # a .gitignore would make Ray drop files
    for name, path in own_modules():
        if path.is_dir():
            shutil.copytree(path, folder / name, ignore=hidden, dirs_exist_ok=True)
        else:
            shutil.copy(path, folder / (name + path.suffix))


def _reach(address: str) -> str:
    """The IP address that answers as Ray does. Ray itself would go on trying for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port) or parts.path:
        raise InputError(f"ray_address must be HOST:PORT, auto or local, not {address!r}")
    try:
        with socket.create_connection((host, port), _SECONDS_TO_ANSWER) as connection:
            if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
                connection.sendall(_GREETING)
                if connection.recv(_FRAME_HEADER_BYTES)[3:4] != _SETTINGS:
                    raise ConnectionError("another program has that port")
            return connection.getpeername()[0]
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"no Ray cluster answers at {address} ({error}); "
            "give another --ray-address, or 'local' for this machine"
        ) from None
