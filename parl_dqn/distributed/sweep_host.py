"""The Ray actor that does a sweep's trials on its node, each in a copy of the trial's folder."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from parl_dqn._common.workers import Worker
from parl_dqn.distributed.cluster import require_same_version

CHUNK_BYTES = 2**24  # a checkpoint can be larger than Ray's object store


class News(NamedTuple):
    done: bool
    outcome: Any
    changed: list[str]  # to be read to their ends, in this order
    removed: list[str]


class Host:
    """The trial runs in a child process, so that this one is free to answer."""

    def __init__(self, version: str) -> None:
        require_same_version(version)
        self._root = tempfile.TemporaryDirectory(prefix="parl_dqn-")
        self._folder = Path(self._root.name, "run")
        self._worker: Worker | None = None
        self._copied: dict[str, tuple[int, ...]] = {}  # the state in which the sweep has each file
        self._reading: dict[str, IO[bytes]] = {}

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        self._copied = {}

    def append(self, name: str, chunk: bytes) -> None:
        with (self._folder / name).open("ab") as file:
            file.write(chunk)
        self._copied[name] = self._state(name)

    def start(self, function: Callable[[Any], Any], trial: Any) -> None:
        if self._worker is None or not self._worker.process.is_alive():
            self._worker = Worker()
        self._trial = replace(trial, path=self._folder)
        self._worker.submit(function, self._trial)

    def news(self, seconds: float, stop: bool) -> News:
        """After the trial has ended, or that many seconds. `stop` asks it to save and end."""
        worker = self._worker
        assert worker is not None
        if stop:
            worker.lifeline.close()
        done = worker.pipe.poll(seconds) or not worker.process.is_alive()
        outcome = worker.result() if done else None
        # An open file outlasts its replacement. Last to first, so none is ahead of an earlier one.
        self._reading, names = {}, self._trial.files()
        for name in reversed(names):
            with suppress(FileNotFoundError):
                if (state := self._state(name)) != self._copied.get(name):
                    self._reading[name] = (self._folder / name).open("rb")
                    self._copied[name] = state
        removed = [name for name in self._copied if name not in names]
        for name in removed:
            del self._copied[name]
        return News(done, outcome, list(reversed(self._reading)), removed)

    def read(self, name: str) -> bytes:
        """The next chunk. One that is short is the last."""
        chunk = self._reading[name].read(CHUNK_BYTES)
        if len(chunk) < CHUNK_BYTES:
            self._reading.pop(name).close()
        return chunk

    def close(self) -> None:
        if self._worker is not None:
            self._worker.process.kill()
            self._worker.process.join()
        self._root.cleanup()

    def _state(self, name: str) -> tuple[int, ...]:
        status = (self._folder / name).stat()
        return status.st_ino, status.st_mtime_ns, status.st_size
