"""PARL's summary: VisualDL records in the logger's folder, which is chosen here if none is set."""

import os
from typing import Any

from parl_dqn._common.errors import import_extra
from parl_dqn.utils import logger

__all__ = ["add_histogram", "add_scalar", "close", "flush"]

_writers: dict[str, Any] = {}


def add_scalar(tag: str, value: Any = None, step: Any = None, *args: Any, **kwargs: Any) -> None:
    """It also takes tensorboardX's names, as PARL's does: `scalar_value` and `global_step`."""
    value, step = kwargs.pop("scalar_value", value), _step(step, kwargs)
    _writer().add_scalar(tag, float(value), step, *args, **kwargs)
    flush()


def add_histogram(tag: str, values: Any, step: Any = None, *args: Any, **kwargs: Any) -> None:
    _writer().add_histogram(tag, values, _step(step, kwargs), *args, **kwargs)
    flush()


def _step(step: Any, kwargs: dict[str, Any]) -> int:
    return int(kwargs.pop("global_step", step) or 0)


def flush() -> None:
    for writer in _writers.values():
        writer.flush()


def close() -> None:
    while _writers:
        _writers.popitem()[1].close()


def _writer() -> Any:
    visualdl = import_extra("visualdl", "visualdl")
    folder = logger.get_dir() or logger.auto_set_dir()
    if folder not in _writers:
        close()
        _writers[folder] = visualdl.LogWriter(os.path.abspath(folder))
        logger.info("VisualDL records go to %s", folder)
    return _writers[folder]
