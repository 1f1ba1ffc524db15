"""PARL's tensorboard: like `summary`, but it writes TensorBoard's files, through tensorboardX."""

import os
from typing import Any

from parl_dqn._common.errors import import_extra
from parl_dqn.utils import logger

__all__ = ["add_histogram", "add_scalar", "close", "flush"]

_writers: dict[str, Any] = {}


def add_scalar(*args: Any, **kwargs: Any) -> None:
    _writer().add_scalar(*args, **kwargs)
    flush()


def add_histogram(*args: Any, **kwargs: Any) -> None:
    _writer().add_histogram(*args, **kwargs)
    flush()


def flush() -> None:
    for writer in _writers.values():
        writer.flush()


def close() -> None:
    while _writers:
        _writers.popitem()[1].close()


def _writer() -> Any:
    tensorboard = import_extra("tensorboardX", "parl")
    folder = logger.get_dir() or logger.auto_set_dir()
    if folder not in _writers:
        close()
        _writers[folder] = tensorboard.SummaryWriter(os.path.abspath(folder))
        logger.info("TensorBoard records go to %s", folder)
    return _writers[folder]
