"""Where a sweep runs. Workers know nothing of training: they call a function on items."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any, Protocol, TypeVar

from tqdm import tqdm

from parl_dqn._common.errors import InputError

Item = TypeVar("Item")

_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_SECONDS_TO_SAVE = 120
_SECONDS_BETWEEN_SIGNALS = 0.2


@dataclass(frozen=True)
class Failure:
    """In place of a result. It holds text, since not every exception survives pickling."""

    cause: str
    bad_input: bool = False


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


def failure_of(error: BaseException) -> Failure:
    bad_input, text = isinstance(error, InputError), " ".join(str(error).split())
    return Failure(text if bad_input else f"{type(error).__name__}: {text}", bad_input)


class LocalWorkers:
    """Processes on this machine, started when needed and kept for the next item.

    The standard pools do not serve: there, one crash hangs or fails the other items as well, and
    workers outlive a parent that was killed.
    """

    def __init__(self, count: int) -> None:
        self._count = count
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
        with _inherited_by_worker():
            self.process.start()
        their_pipe.close()
        their_lifeline.close()

    def submit(self, function: Callable[[Item], Any], item: Item) -> None:
        with suppress(OSError):  # it has just died, which `result` tells
            self.pipe.send((function, item))

    def result(self) -> Any:
        with suppress(EOFError, OSError):
            if self.pipe.poll():
                return self.pipe.recv()
        self.lifeline.close()
        self.process.join()
        code = self.process.exitcode or 0
        how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        return Failure(f"its process died ({how})")


@contextmanager
def _inherited_by_worker() -> Iterator[None]:
    """One thread for BLAS, and no Ctrl-C while it starts: neither can wait for its first line."""
    unset = [name for name in _ONE_THREAD if name not in os.environ]
    os.environ.update(dict.fromkeys(unset, "1"))
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        for name in unset:
            del os.environ[name]


def _serve(pipe: Any, lifeline: Any) -> None:
    with open(os.devnull, "w") as nowhere:  # the terminal is the parent's
        for number in (1, 2):
            os.dup2(nowhere.fileno(), number)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a signal would leave behind
    threading.Thread(target=_stop_when_cut, args=(lifeline,), daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            pipe.send(attempt(*pipe.recv()))
            gc.collect()  # or one run's replay memory may still be there beside the next one's


def _stop_when_cut(lifeline: Any) -> None:
    """Nothing is ever sent on the lifeline: it ends when the parent closes it, or dies."""
    wait([lifeline])
    # A run takes SIGTERM as a request to save and return. The first one after that is fatal.
    for _ in range(int(_SECONDS_TO_SAVE / _SECONDS_BETWEEN_SIGNALS)):
        signal.raise_signal(signal.SIGTERM)
        time.sleep(_SECONDS_BETWEEN_SIGNALS)
    os._exit(1)
