"""Writing a file so that it is either whole or unchanged."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # A fixed name, so that what a killed writer leaves behind is reused and does not pile up.
    partial = path.with_name(f".{path.name}.partial")
    if not partial.is_char_device():  # in a stranger's folder, it may be a link to a user's file
        partial.unlink(missing_ok=True)
    try:
        with partial.open("wb") as file:
            if os.name != "nt" and partial.is_file():  # on Windows, a mode only forbids writing
                with suppress(OSError):  # it may be new, and not every disk has modes
                    shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())
