"""The files of a run."""

import json
import os
import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

from parl_dqn._common.errors import InputError, one_of
from parl_dqn._common.files import PathLike, write_text
from parl_dqn._common.shell import command_line, from_python, option
from parl_dqn.settings.file import read_settings
from parl_dqn.settings.flags import as_flags
from parl_dqn.settings.schema import Settings, validate
from parl_dqn.settings.stored import storable
from parl_dqn.state.archive import require_version

SUMMARY_VERSION = 1
_LOCK, _PROBE = ".lock", ".writable"
_SECONDS_FOR_A_SCANNER = 5

_FILES = {
    "settings": "settings.yaml",
    "metrics": "metrics.csv",
    "summary": "summary.json",
    "checkpoint": "checkpoint.npz",
    "best": "best.npz",
    "last": "last.npz",
    "log": "train.log",
    "code": "code.json",
    "validation": "validation.json",
}


class FolderLost(OSError):
    pass


def _file(name: str) -> Any:
    return property(lambda folder: folder.file(name))


class RunFolder:
    """A folder is a run from the moment that it has its settings file."""

    settings, metrics, summary, checkpoint, best, last, log, code, validation = map(_file, _FILES)

    def __init__(self, path: PathLike, numbered: bool = False) -> None:
        """`numbered`: `claim` adds a number to the name if it is taken."""
        self._named, self._numbered = Path(path).expanduser(), numbered
        self.root = self._named.absolute()  # a user's code may change the working folder
        self._lock: os.stat_result | None = None
        self._stamp: tuple[int, int] | None = None
        self._held: list[FileLock] = []
        self._waiting: dict[str, Callable[[Path], None]] = {}

    @property
    def path(self) -> Path:
        """As the user named it, while that leads there."""
        return self._named if self._named.absolute() == self.root else self.root

    @classmethod
    def fresh(cls, settings: Settings) -> "RunFolder":
        """One under ./runs, named for the settings."""
        named = storable(settings)
        name = re.sub(r"[^\w.-]+", "-", f"{named.env or 'offline'}-{named.algo}-seed{named.seed}")
        name = name.replace("__main__-", "").lstrip(".-").replace("--", "-")
        return cls(Path("runs", name), numbered=True)

    def file(self, name: str) -> Path:
        """While it is locked: wherever it is renamed to, never in a folder that took its place."""
        if self._lock and not self._has_lock(self.root):
            # The system knows where an open file is, and the lock is one.
            places = (Path(file.path).parent for file in psutil.Process().open_files())
            if (renamed := next(filter(self._has_lock, places), None)) is not None:
                self.root = renamed
            elif self._stamp and self._stamp == self._settings_stamp():
                self._take_lock()  # it alone was deleted
            else:
                raise FolderLost(f"{self.path} was deleted in mid-run, or moved to another disk")
        self._stamp = self._settings_stamp()
        return self.root / _FILES[name]

    def _settings_stamp(self) -> tuple[int, int] | None:
        with suppress(OSError):
            status = (self.root / _FILES["settings"]).stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def _has_lock(self, folder: Path) -> bool:
        with suppress(FileNotFoundError, NotADirectoryError):
            return self._lock is not None and os.path.samestat(self._lock, (folder / _LOCK).stat())
        return False

    def write(self, name: str, writer: Callable[[Path], None]) -> None:
        """On Windows, Excel or a virus scanner may hold a file. It is then written later."""
        known, self._waiting[name] = {*self._waiting}, writer
        # A checkpoint is not tried again in passing: its arrays are those that training changes.
        for waiting in [n for n in self._waiting if n == name or n != "checkpoint"]:
            try:
                self._waiting[waiting](self.file(waiting))
                del self._waiting[waiting]
            except PermissionError:
                (self.root / _PROBE).touch()  # raises if the folder itself is read-only
                (self.root / _PROBE).unlink()
                if waiting not in known:
                    warnings.warn(f"another program holds {_FILES[waiting]}", stacklevel=1)

    def finish_writing(self) -> None:
        """Only metrics.csv may stay behind: the checkpoint has its rows, for the next resume."""
        deadline = time.monotonic() + _SECONDS_FOR_A_SCANNER
        while self._waiting and time.monotonic() < deadline:
            time.sleep(0.2)
            self.write(*next(iter(self._waiting.items())))
        for name in sorted(self._waiting, key="metrics".__eq__):
            cause = f"{self.path / _FILES[name]} is out of date, as another program holds it"
            cause += f"; close that, and run: {self.resume_command}"
            if name != "metrics":
                raise PermissionError(cause)
            warnings.warn(cause, stacklevel=1)

    @property
    def resume_command(self) -> str:
        if from_python():
            return f"parl_dqn.resume({str(self.path)!r})"
        return command_line("parl-dqn", "resume", self.path)

    def require_unused(self) -> None:
        if self._numbered or self._failed_at_once():
            return
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, not a folder")
        if self.settings.exists() and "format_version" in self.settings.read_text(errors="replace"):
            raise InputError(
                f"{self.path} already holds a run; choose another {option('out')}, "
                f"or go on with: {self.resume_command}"
            )
        for name in _FILES.values():
            if os.path.lexists(self.root / name):
                raise InputError(
                    f"{self.path / name} would be overwritten; choose another {option('out')}"
                )

    def _failed_at_once(self) -> bool:
        """Such a run has nothing to lose."""
        with suppress(InputError):
            summary = self.read_summary()
            failed = summary.get("status") == "failed" and summary.get("steps") == 0
            return failed and not self.best.exists()
        return False

    @contextmanager
    def claim(self) -> Iterator[None]:
        """`locked`, for a new run."""
        name = self.root.name
        self.root.parent.mkdir(parents=True, exist_ok=True)
        for number in count(2) if self._numbered else ():
            with suppress(FileExistsError):  # one step, so that two runs never get one folder
                self.root.mkdir()
                break
            self._named, self.root = (
                path.with_name(f"{name}-{number}") for path in (self._named, self.root)
            )
        self._numbered = False
        with self.locked():
            self.require_unused()
            # Those of a run that failed at once.
            for file in (self.checkpoint, self.last, self.metrics, self.code):
                file.unlink(missing_ok=True)
            yield

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its process dies, so none is ever stale."""
        self.root.mkdir(parents=True, exist_ok=True)
        for path in filter(Path.is_symlink, (self.root / _LOCK, self.log, self.metrics)):
            raise InputError(f"{path} is a link, and the run would write to where it leads")
        try:
            self._take_lock()
            yield
        finally:
            self._lock = None
            while self._held:
                self._held.pop().release()

    def _take_lock(self) -> None:
        lock = FileLock(self.root / _LOCK)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"another process is training in {self.path}") from None
        self._held.append(lock)
        self._lock = (self.root / _LOCK).stat()

    def require_nothing_to_lose(self) -> None:
        """For starting over, where there is no checkpoint."""
        status = None
        with suppress(InputError):
            status = self.read_summary().get("status")
        # The last weights are written after the checkpoint, so that one has been deleted.
        if self.last.exists() or (self.best.exists() and status not in ("running", "failed")):
            raise InputError(
                f"{self.checkpoint} is missing, and starting over would lose the weights; to go "
                f"on from them: {self.restart_command()}"
            )

    def restart_command(self, or_last: bool = True, **changes: Any) -> str:
        """For a new run like this one, from its weights if it has any."""
        has_weights = self.best.exists() or (or_last and self.last.exists())
        if has_weights and from_python():
            words = (f"{n}={v!r}" for n, v in {"init_from": str(self.path), **changes}.items())
            return f"parl_dqn.train(None, {', '.join(words)})"
        source = (
            ("--init-from", self.path)
            if has_weights
            else ("--config", self.path / _FILES["settings"])
        )
        return command_line("parl-dqn", "train", *source, *as_flags(changes))

    def read_settings(self) -> Settings:
        """No preset is applied: the file is complete, and presets may have changed since."""
        if not self.settings.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no {self.settings.name}")
        return validate(read_settings(self.settings))

    def weights_file(self, which: str) -> Path:
        """Before the first evaluation, the last weights are also the best."""
        wanted = one_of("weights", which, ("best", "last"))
        for path in (self.best, self.last) if wanted == "best" else (self.last,):
            if path.exists():
                return path
        raise InputError(f"{self.path} has no weights yet; go on with: {self.resume_command}")

    def read_summary(self) -> dict[str, Any]:
        try:
            summary = json.loads(self.summary.read_bytes())
            version = summary["format_version"]
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"cannot read {self.summary}: {error}") from None
        require_version(self.summary, version, SUMMARY_VERSION)
        return summary

    def write_summary(self, **values: Any) -> None:
        summary = {"format_version": SUMMARY_VERSION, **values}
        self.write("summary", lambda path: write_text(path, json.dumps(summary, indent=2) + "\n"))
