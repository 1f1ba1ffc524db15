"""A sweep's workers on a Ray cluster. Run folders travel, so no disk need be shared."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError, RayTaskError

from parl_dqn import __version__
from parl_dqn._common.errors import InputError
from parl_dqn._common.failures import Failure, failure_of
from parl_dqn._common.files import atomic_write
from parl_dqn._common.machine import usable_cores
from parl_dqn.distributed.cluster import cluster_cpus, connected
from parl_dqn.distributed.sweep_host import CHUNK_BYTES, Host

Trial = Any  # a dataclass with `path`, `folder` and `files()`

_TRIES = 3  # of a trial whose node is lost, and of a host that does not start
_SECONDS_BETWEEN_COPIES, _SECONDS_TO_WAIT, _SECONDS_TO_CLOSE = 2, 0.2, 10
_SECONDS_BEFORE_NOTICE = 30


class _Job(NamedTuple):
    function: Callable[[Trial], Any]
    trial: Trial
    tries: int = 1


class RayWorkers:
    """Ray places the hosts. A thread for each hands it trials, and copies their files home."""

    def __init__(self, address: str, count: int | None, cpus_each: int, gpu: bool) -> None:
        self._address, self._count, self._cpus_each = address, count, cpus_each
        self._needs: dict[str, Any] = {"num_cpus": cpus_each, "num_gpus": int(gpu)}
        self._connection = ExitStack()
        self._threads: list[threading.Thread] = []
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._results: SimpleQueue[tuple[Trial, Any] | Exception] = SimpleQueue()
        self._stopping, self._placed = threading.Event(), threading.Event()

    def map(
        self, function: Callable[[Trial], Any], items: Iterable[Trial]
    ) -> Iterator[tuple[Trial, Any]]:
        if not (trials := list(items)):
            return
        if not self._threads:
            self._connect()
        for trial in trials:
            self._jobs.put(_Job(function, trial))
        count = self._count or max(1, cluster_cpus() // self._cpus_each)
        while len(self._threads) < min(count, len(trials)):
            self._threads.append(threading.Thread(target=self._serve, daemon=True))
            self._threads[-1].start()
        for _ in trials:
            yield self._next_result()

    def close(self) -> None:
        with self._connection:
            self._stopping.set()
            for thread in self._threads:
                thread.join()

    def _connect(self) -> None:
        cpus = self._count * self._cpus_each if self._count else usable_cores()
        self._connection.enter_context(connected(self._address, max(cpus, self._cpus_each)))

    def _next_result(self) -> tuple[Trial, Any]:
        while True:
            try:
                result = self._results.get(timeout=_SECONDS_BEFORE_NOTICE)
            except Empty:
                if not self._placed.is_set():
                    warnings.warn(f"waiting for a node with room for {self._needs}", stacklevel=1)
                continue
            if isinstance(result, Exception):
                raise result
            return result

    def _serve(self) -> None:
        failed_starts = 0
        try:
            while not self._stopping.is_set():
                placed = ray.remote(Host).options(**self._needs)
                host: Any = placed.remote(__version__)
                try:
                    self._await(host)
                except RayError as error:
                    if (failed_starts := failed_starts + 1) == _TRIES:
                        cause = str(error).strip().splitlines()[-1]
                        raise InputError(
                            f"a node of the cluster cannot run trials: {cause}"
                        ) from None
                else:
                    failed_starts = 0
                    self._work(host)
                finally:
                    ray.kill(host)
        except Exception as error:
            self._results.put(error)

    def _await(self, host: Any) -> None:
        """No trial is given to a host that the cluster has no room for yet."""
        answer = host.clear.remote()
        while not self._stopping.is_set():
            if ray.wait([answer], timeout=_SECONDS_TO_WAIT)[0]:
                ray.get(answer)
                self._placed.set()
                return

    def _work(self, host: Any) -> None:
        """Until the sweep stops or the host is lost."""
        try:
            while not self._stopping.is_set():
                with suppress(Empty):
                    if not self._do(host, self._jobs.get(timeout=_SECONDS_TO_WAIT)):
                        return
        finally:
            ray.wait([host.close.remote()], timeout=_SECONDS_TO_CLOSE)

    def _do(self, host: Any, job: _Job) -> bool:
        """Whether the host is fit for another job."""
        try:
            with job.trial.folder.locked() if job.trial.path.exists() else nullcontext():
                self._results.put((job.trial, self._run(host, job)))
            return True
        except RayTaskError as error:  # such as a full disk over there
            self._results.put((job.trial, failure_of(error.cause)))
        except RayError:
            if job.tries < _TRIES:  # another goes on from the checkpoint that came home
                self._jobs.put(job._replace(tries=job.tries + 1))
            else:
                self._results.put((job.trial, Failure(f"its node was lost {_TRIES} times")))
        except (OSError, InputError) as error:
            self._results.put((job.trial, failure_of(error)))
        return False

    def _run(self, host: Any, job: _Job) -> Any:
        folder = job.trial.path
        ray.get(host.clear.remote())
        for name in job.trial.files():
            with (folder / name).open("rb") as file:
                for chunk in iter(partial(file.read, CHUNK_BYTES), b""):
                    ray.get(host.append.remote(name, chunk))
        ray.get(host.start.remote(job.function, job.trial))
        while True:
            news = ray.get(host.news.remote(_SECONDS_BETWEEN_COPIES, self._stopping.is_set()))
            for name in news.removed:
                (folder / name).unlink(missing_ok=True)
            for name in news.changed:
                with atomic_write(folder / name) as copy:
                    while copy.write(ray.get(host.read.remote(name))) == CHUNK_BYTES:
                        pass
            if news.done:
                return news.outcome
