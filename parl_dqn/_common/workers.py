"""Worker processes. They know nothing of training: they call a function on items."""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import wait
from types import ModuleType
from typing import Any, Protocol, TypeVar

from tqdm import tqdm

from parl_dqn._common import replacing
from parl_dqn._common.failures import Failure, failure_of
from parl_dqn._common.pickling import pickled
from parl_dqn._common.signals import handled_by

Item = TypeVar("Item")

_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_SECONDS_TO_SAVE = 120
_SECONDS_BETWEEN_SIGNALS = 0.2
_MOST_ON_WINDOWS = 60  # it can wait for no more pipes at once


class Workers(Protocol):
    """All that a sweep asks of the place where it runs."""

    def map(
        self, function: Callable[[Any], Any], items: Iterable[Any]
    ) -> Iterator[tuple[Any, Any]]:
        """Each item with its result or `Failure`, in the order in which they end."""

    def close(self) -> None:
        """Stops what is under way, and lets it save first."""


def attempt(function: Callable[[Item], Any], item: Item) -> Any:
    try:
        return function(item)
    except Exception as error:
        return failure_of(error)


class LocalWorkers:
    """Processes on this machine, started when needed and kept for the next item.

    The ready-made pools do not serve. In loky and the standard one, a crash fails the other items
    too. loky and pebble kill a worker before it has saved, and theirs outlive a killed parent.
    """

    def __init__(self, count: int) -> None:
        self._count = min(count, _MOST_ON_WINDOWS) if os.name == "nt" else count
        self._all: list[Worker] = []

    def map(
        self, function: Callable[[Item], Any], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Any]]:
        waiting, busy = deque(items), dict[Worker, Item]()
        while waiting or busy:
            while waiting and len(busy) < self._count:
                worker = self._idle_worker(busy)
                busy[worker] = waiting.popleft()
                worker.submit(function, busy[worker])
            # With a time-out, as a dead worker's own children may hold its pipe open.
            ready = wait([worker.pipe for worker in busy], timeout=1)
            for worker in [w for w in busy if w.pipe in ready or not w.process.is_alive()]:
                yield busy.pop(worker), worker.result()

    def close(self) -> None:
        try:
            for worker in self._all:
                worker.lifeline.close()
                worker.pipe.close()
            for worker in self._all:
                worker.process.join()
        finally:  # a second Ctrl-C does not wait
            for worker in self._all:
                worker.process.kill()
            self._all = []

    def _idle_worker(self, busy: Iterable["Worker"]) -> "Worker":
        self._all = [worker for worker in self._all if worker in busy or worker.process.is_alive()]
        if all(worker in busy for worker in self._all):
            self._all.append(Worker())
        return next(worker for worker in self._all if worker not in busy)


class Worker:
    """A process that calls functions. Closing its `lifeline` makes it save and exit."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")  # Paddle and CUDA do not survive a fork
        self.pipe, their_pipe = context.Pipe()
        their_lifeline, self.lifeline = context.Pipe(duplex=False)
        self.process = context.Process(target=_serve, args=(their_pipe, their_lifeline))
        # One thread for BLAS, and no Ctrl-C while it starts: neither can wait for its first line.
        threads = {name: os.environ.get(name, "1") for name in _ONE_THREAD}
        with replacing.environment(threads), handled_by(signal.SIG_IGN, signal.SIGINT):
            # It would run the caller's script again. What it needs from there comes by value.
            script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
            try:
                self.process.start()
            finally:
                sys.modules["__main__"] = script
        their_pipe.close()
        their_lifeline.close()

    def submit(self, function: Callable[[Item], Any], item: Item) -> None:
        job = pickled((function, item))
        with suppress(OSError):  # it has just died, which `result` tells
            self.pipe.send_bytes(job)

    def result(self) -> Any:
        with suppress(EOFError, OSError):
            if self.pipe.poll():
                return self.pipe.recv()
        self.lifeline.close()
        self.process.join()
        code = self.process.exitcode or 0
        how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        return Failure(f"its process died ({how})")


def _serve(pipe: Any, lifeline: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Windows, that is not inherited
    with open(os.devnull, "w") as nowhere:  # the terminal is the parent's
        for number in (1, 2):
            os.dup2(nowhere.fileno(), number)
    # On Windows the old streams can write only to a console, or only in the local code page.
    sys.stdout, sys.stderr = (
        open(number, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        for number in (1, 2)
    )
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a signal would leave behind
    threading.Thread(target=_stop_when_cut, args=(lifeline,), daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            pipe.send(attempt(_do, pipe.recv_bytes()))
            gc.collect()  # or one run's replay memory may still be there beside the next one's


def _do(job: bytes) -> Any:
    function, item = pickle.loads(job)
    return function(item)


def _stop_when_cut(lifeline: Any) -> None:
    """Nothing is ever sent on the lifeline: it ends when the parent closes it, or dies."""
    wait([lifeline])
    # A run takes SIGTERM as a request to save and return. The first one after that is fatal.
    for _ in range(int(_SECONDS_TO_SAVE / _SECONDS_BETWEEN_SIGNALS)):
        signal.raise_signal(signal.SIGTERM)
        time.sleep(_SECONDS_BETWEEN_SIGNALS)
    os._exit(1)
