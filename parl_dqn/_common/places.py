"""Where in a user's code something failed, or hangs."""

from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from types import FrameType

from parl_dqn._common.modules import is_installed


def users_line(frames: Iterable[tuple[FrameType, int]]) -> str | None:
    """`frames` run from the inside out. Only what our code has called counts."""
    called = [*takewhile(lambda entry: not _is_ours(entry[0]), frames)]
    own = [entry for entry in called if not _is_installed(entry[0])]
    of_env = [entry for entry in called if entry[0].f_code.co_name in ("step", "reset")]
    for frame, line in own or of_env:
        return f"{frame.f_code.co_name} in {frame.f_code.co_filename}, line {line}"
    return None


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("parl_dqn.")


def _is_installed(frame: FrameType) -> bool:
    name = frame.f_code.co_filename
    return name.startswith("<frozen") or is_installed(Path(name).resolve())
