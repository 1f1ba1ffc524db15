"""This process's one connection to Ray, which lasts for as long as anyone uses it."""

import math
import signal
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import ray

from parl_dqn import __version__
from parl_dqn._common.errors import InputError
from parl_dqn._common.signals import STOPS, deferred
from parl_dqn.distributed import joining, local_ray
from parl_dqn.distributed.ray_names import require_known_ray

_LOCAL = "local"
_SHARES_A_CPU = 10_000  # the smallest that Ray counts


@dataclass
class _Connection:
    address: str | None = None
    users: int = 0
    stack: ExitStack = field(default_factory=ExitStack)


_ours = _Connection()


@contextmanager
def connected(address: str | None, local_cpus: int) -> Iterator[None]:
    """A Ray that the program has connected to by itself is used as it is, and left running."""
    address = (address or _LOCAL).strip()
    if ray.is_initialized() and not _ours.users:
        yield
        return
    if _ours.users and address != _ours.address:
        raise InputError(f"another agent is using the Ray at {_ours.address}, not {address}")
    _ours.users += 1
    try:
        if _ours.users == 1:
            _connect(address, local_cpus)
        yield
    finally:
        _ours.users -= 1
        if not _ours.users:
            _ours.address = None
            with _ours.stack:
                ray.shutdown(wait_for_processes=True)


def cluster_cpus() -> int:
    return max(1, int(ray.cluster_resources().get("CPU", 0)))


def cpus_an_actor(actors: int) -> float:
    """Actors that wait on a simulator may well outnumber the cores."""
    if _ours.address == _LOCAL:  # there is nobody to keep away
        return 0
    return max(1, _SHARES_A_CPU // math.ceil(actors / cluster_cpus())) / _SHARES_A_CPU


def require_same_version(drivers: str) -> None:
    if drivers != __version__:
        raise InputError(
            f"{socket.gethostname()} has parl_dqn {__version__}, not {drivers}; "
            "install the same version on every node"
        )


def _connect(address: str, local_cpus: int) -> None:
    require_known_ray()
    # A half-started Ray would leave processes. This also undoes the SIGTERM handler that Ray sets,
    # which exits at once, where a run would save first.
    with deferred(*STOPS) as signals:
        if address == _LOCAL:
            _ours.stack.enter_context(local_ray.start(local_cpus))
        else:
            joining.join(address)
    _ours.address = address
    for number in signals:
        signal.raise_signal(number)
