"""Taking up a run from an earlier task's output, which is mounted read-only as a data set."""

import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import atomic_write
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.schema import Settings, as_extended, first_difference

_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")


def take_up_earlier_run(data: Iterable[Path], folder: RunFolder, settings: Settings) -> None:
    """Copies the furthest run of the same name into `folder`, if the data sets hold one."""
    with tempfile.TemporaryDirectory() as scratch:
        found = [
            (place, run)
            for place, run in _runs_named(folder.path.name, data, Path(scratch))
            if run.settings.exists() and run.checkpoint.exists()
        ]
        if not found:
            return
        fitting = [(p, run) for p, run in found if not difference_from(run, settings)]
        if not fitting:  # starting over in silence could waste days
            place, run = found[0]
            raise InputError(
                f"the run in {place} was trained with {difference_from(run, settings)}; "
                "use its settings, or start the task without that data set"
            )
        place, run = max(fitting, key=lambda pair: pair[1].read_summary()["steps"])
        print(f"going on from {place}")
        files = [file for file in run.path.rglob("[!.]*") if file.is_file()]
        # The settings go last: until they are there, a broken-off copy is not taken for a run.
        for file in sorted(files, key=lambda file: file == run.settings):
            with file.open("rb") as source:
                _copy(source, folder.path / file.relative_to(run.path))


def difference_from(run: RunFolder, settings: Settings) -> str | None:
    """Why that run cannot go on with the task's settings, if it cannot."""
    return first_difference(old := run.read_settings(), as_extended(old, settings))


def _runs_named(name: str, data: Iterable[Path], scratch: Path) -> Iterator[tuple[Path, RunFolder]]:
    for top in data:
        for parent, _, files in os.walk(top, followlinks=True):
            if Path(parent).name == name:
                yield Path(parent), RunFolder(parent)
            for file in sorted(files):
                if file.lower().endswith(_ARCHIVES) and not file.startswith("."):
                    archive = Path(parent, file)
                    yield from ((archive, run) for run in _unpacked(archive, name, scratch))


def _unpacked(archive: Path, name: str, scratch: Path) -> list[RunFolder]:
    """Only the files right inside a folder of that name are taken, and never their paths."""
    folders: dict[PurePosixPath, Path] = {}
    try:
        for member, opener in _members(archive):
            if member.parent.name == name and not member.name.startswith("."):
                if member.parent not in folders:
                    folders[member.parent] = Path(tempfile.mkdtemp(dir=scratch))
                with opener() as source:
                    _copy(source, folders[member.parent] / member.name)
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, RuntimeError) as error:
        raise InputError(f"cannot look for an earlier run in {archive}: {error}") from None
    return [RunFolder(path) for path in folders.values()]


def _members(archive: Path) -> Iterator[tuple[PurePosixPath, Callable[[], Any]]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield PurePosixPath(entry.filename), partial(zipped.open, entry)
    else:
        with tarfile.open(archive) as tar:
            for info in tar:
                if info.isfile():
                    yield PurePosixPath(info.name), partial(tar.extractfile, info)


def _copy(source: IO[bytes], path: Path) -> None:
    with atomic_write(path) as file:
        shutil.copyfileobj(source, file)
