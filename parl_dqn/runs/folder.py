"""The files of a run."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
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


class RunFolder:
    """A folder is a run from the moment that it has its settings file."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        self.settings = self.path / "settings.yaml"
        self.metrics = self.path / "metrics.csv"
        self.summary = self.path / "summary.json"
        self.checkpoint = self.path / "checkpoint.npz"
        self.best = self.path / "best.npz"
        self.last = self.path / "last.npz"
        self.log = self.path / "train.log"

    @classmethod
    def fresh(cls, settings: Settings) -> "RunFolder":
        """An unused folder under ./runs, named for the settings."""
        named = storable(settings)
        name = re.sub(r"[^\w.-]+", "-", f"{named.env}-{named.algo}-seed{named.seed}")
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
        for file in vars(self).values():
            if file != self.path and file.exists():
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
