"""Advice that works as it is pasted: into any shell, or into Python for a caller from Python."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

_caller = ContextVar("caller", default="")


def command_line(*words: object) -> str:
    return " ".join(_quoted(str(word)) for word in words)


def _quoted(word: str) -> str:
    windows = os.name == "nt"
    if re.fullmatch(r"[\w./:=+\\-]+" if windows else r"[\w./:=+-]+", word):
        return word
    if windows or not re.search(r'["$`!\\]', word):  # cmd.exe knows only double quotes
        return '"' + word.replace('"', '""') + '"'
    return shlex.quote(word)


@contextmanager
def called_from(caller: Literal["shell", "python"]) -> Iterator[None]:
    """The outermost counts, since a command calls the function of its name."""
    token = _caller.set(_caller.get() or caller)
    try:
        yield
    finally:
        _caller.reset(token)


def from_python() -> bool:
    return _caller.get() == "python"


def option(name: str) -> str:
    """As the caller types it: `--max-minutes`, or `max_minutes`."""
    return name if from_python() else "--" + name.replace("_", "-")
