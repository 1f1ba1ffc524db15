"""The files of a run."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from parl_dqn._common.errors import InputError, one_of
from parl_dqn._common.files import PathLike, write_text
from parl_dqn.settings.file import read_settings
from parl_dqn.settings.schema import Settings, validate
from parl_dqn.settings.stored import storable
from parl_dqn.state.archive import require_version

SUMMARY_VERSION = 1
_DESCRIPTORS = Path("/proc/self/fd")


_FILES = {
    "settings": "settings.yaml",
    "metrics": "metrics.csv",
    "summary": "summary.json",
    "checkpoint": "checkpoint.npz",
    "best": "best.npz",
    "last": "last.npz",
    "log": "train.log",
}


def _file(name: str) -> Any:
    return property(lambda folder: folder.root / _FILES[name])


class RunFolder:
    """A folder is a run from the moment that it has its settings file.

    `path` is its name, and `root` is the way to its files. They differ while it is `followed`.
    """

    settings, metrics, summary, checkpoint, best, last, log = map(_file, _FILES)

    def __init__(self, path: PathLike) -> None:
        self._named = self.root = Path(path).expanduser()
        self._absolute = self._named.absolute()

    @property
    def path(self) -> Path:
        with suppress(OSError):
            if self.root == self._named or self.root.samefile(self._named):
                return self._named
        return self.root.resolve()

    @classmethod
    def fresh(cls, settings: Settings) -> "RunFolder":
        """An unused folder under ./runs, named for the settings."""
        named = storable(settings)
        name = re.sub(r"[^\w.-]+", "-", f"{named.env or 'offline'}-{named.algo}-seed{named.seed}")
        name = name.replace("__main__-", "").lstrip(".-").replace("--", "-")
        paths = (Path("runs", name if n == 1 else f"{name}-{n}") for n in count(1))
        return cls(next(path for path in paths if not path.exists()))

    @property
    def resume_command(self) -> str:
        return f"parl-dqn resume {shlex.quote(str(self.path))}"

    def require_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, not a folder")
        if self.settings.exists() and "format_version" in self.settings.read_text(errors="replace"):
            raise InputError(
                f"{self.path} already holds a run; choose another --out, "
                f"or go on with: {self.resume_command}"
            )
        for file in (self.root / name for name in _FILES.values()):
            if file.exists():
                raise InputError(f"{file} would be overwritten; choose another --out")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its process dies, so none is ever stale."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"another process is training in {self.path}") from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def followed(self) -> Iterator[None]:
        """Meanwhile its files are found even if it is renamed, where the system allows that."""
        descriptor = os.open(self.root, os.O_RDONLY) if _DESCRIPTORS.is_dir() else None
        self.root = self.root.absolute() if descriptor is None else _DESCRIPTORS / str(descriptor)
        try:
            yield
        finally:
            self._named = self.root = self.path
            if descriptor is not None:
                os.close(descriptor)

    def make_again_if_deleted(self) -> bool:
        """While it is followed. A move to another disk deletes it too."""
        if self.root.parent != _DESCRIPTORS or self.root.stat().st_nlink:
            return False
        self._absolute.mkdir(parents=True, exist_ok=True)
        os.dup2(descriptor := os.open(self._absolute, os.O_RDONLY), int(self.root.name))
        os.close(descriptor)
        return True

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

    def restart_command(self, *flags: object, or_last: bool = True) -> str:
        """For a new run like this one, from its weights if it has any."""
        has_weights = self.best.exists() or (or_last and self.last.exists())
        source = (
            ("--init-from", self.path)
            if has_weights
            else ("--config", self.path / _FILES["settings"])
        )
        return shlex.join(map(str, ("parl-dqn", "train", *source, *flags)))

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
        write_text(self.summary, json.dumps(summary, indent=2) + "\n")
