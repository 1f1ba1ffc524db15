"""PARL's logger, over `logging`: to standard output, and to `log.log` once a folder is set.

It never deletes a file and never asks a question.
"""

import itertools
import logging
import os
import sys
from pathlib import Path

from parl_dqn._common.errors import InputError, one_of
from parl_dqn._common.files import PathLike

DEBUG, INFO, WARNING = logging.DEBUG, logging.INFO, logging.WARNING
ERROR, CRITICAL = logging.ERROR, logging.CRITICAL

_FORMAT = logging.Formatter(
    "[%(asctime)s %(filename)s:%(lineno)d] %(levelname)s %(message)s", "%m-%d %H:%M:%S"
)


class _Console(logging.StreamHandler):
    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stdout  # which a notebook or a redirection may have replaced
        super().emit(record)


_console = _Console()
_console.setFormatter(_FORMAT)
_logger = logging.getLogger(__name__)
_logger.propagate = False
_logger.setLevel(DEBUG)
_logger.addHandler(_console)
_file: logging.FileHandler | None = None
_folder: str | None = None

debug, info, error = _logger.debug, _logger.info, _logger.error
critical, exception = _logger.critical, _logger.exception
warn = warning = _logger.warning
setLevel = set_level = _logger.setLevel


def get_dir() -> str | None:
    return _folder


def set_dir(dirname: PathLike) -> None:
    """Logs to that folder as well. What it holds is kept, and `log.log` is added to."""
    global _file, _folder
    try:
        Path(dirname).mkdir(parents=True, exist_ok=True)
        file = logging.FileHandler(Path(dirname, "log.log"), encoding="utf-8")
    except OSError as fault:
        raise InputError(f"cannot log to {dirname}: {fault.strerror}") from None
    if _file is not None:
        _logger.removeHandler(_file)
        _file.close()
    file.setFormatter(_FORMAT)
    _logger.addHandler(file)
    _file, _folder = file, os.fspath(dirname)


def auto_set_dir(action: str | None = None) -> str:
    """Logs to `train_log/<script name>` and returns that folder.

    If it is in use, "k" keeps to it and "q" raises. Otherwise a numbered one is made beside it.
    """
    one_of("action", action or "n", ("k", "d", "n", "q"))
    script = Path(getattr(sys.modules["__main__"], "__file__", "interactive")).stem
    folder = Path("train_log", script)
    numbers = itertools.count(2)
    while action != "k" and folder.exists() and any(folder.iterdir()):
        if action == "q":
            raise InputError(f"{folder} already holds logs")
        folder = Path("train_log", f"{script}-{next(numbers)}")
    set_dir(folder)
    return str(folder)
