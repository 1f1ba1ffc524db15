"""A run's metrics as a VisualDL log."""

import time
import warnings
from importlib.util import find_spec
from typing import Any

from parl_dqn._common.errors import import_extra
from parl_dqn.runs.folder import RunFolder
from parl_dqn.runs.metrics import Row, own_columns

# One fixed name: the board reads only one log of a folder, and an open board keeps its place in it.
LOG_NAME = "vdlrecords.metrics.log"
TAGS = {
    "return": "episode/return",
    "length": "episode/length",
    "eval_return": "episode/eval_return",
    "loss": "train/loss",
    "mean_td_error": "train/mean_td_error",
    "mean_q": "train/mean_q",
    "epsilon": "train/epsilon",
    "steps_per_second": "train/steps_per_second",
}


class Board:
    """A view of metrics.csv, rebuilt at each start, so a resume neither loses nor doubles a point.

    `wanted` is the `visualdl` setting: None means "if it is installed".
    """

    def __init__(self, folder: RunFolder, wanted: bool | None) -> None:
        self._folder, self._root = folder, folder.root
        self._visualdl: Any = import_extra("visualdl", "visualdl") if wanted else None
        self._writer: Any = None
        if wanted is None and find_spec("visualdl"):
            try:
                self._visualdl = import_extra("visualdl", "visualdl")
            except Exception as error:  # nobody asked for it, so it must not cost the run
                warnings.warn(f"no VisualDL log, as it fails to load: {error}", stacklevel=1)

    def open(self, rows: list[Any]) -> None:
        if self._visualdl is None:
            return
        self._root = self._folder.root
        mode = log.stat().st_mode if (log := self._root / LOG_NAME).exists() else None
        try:
            log.unlink(missing_ok=True)
        except PermissionError:  # on Windows, while a board reads it
            warnings.warn(f"no VisualDL log, as another program holds {LOG_NAME}", stacklevel=1)
            return
        self._writer = self._visualdl.LogWriter(str(self._root), file_name=LOG_NAME)
        for row in rows:
            self._write(row, time.time() - rows[-1]["seconds"] + row["seconds"])
        self._writer.flush()
        if mode is not None:
            log.touch()
            log.chmod(mode)

    def add(self, row: Row) -> None:
        if self._writer is not None and self._folder.root == self._root:  # it writes by name
            self._write(row, time.time())
            self._writer.flush()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None

    def _write(self, row: Any, when: float) -> None:
        for column, tag in (TAGS | {name: f"own/{name}" for name in own_columns(row)}).items():
            if row[column] is not None:
                self._writer.add_scalar(tag, row[column], int(row["step"]), round(1000 * when))
