"""A file is replaced only by a newer one of its own kind."""

from collections.abc import Callable
from pathlib import Path

from parl_dqn._common.errors import InputError


def require_replaceable(path: Path, kind: str, is_ours: Callable[[bytes], object]) -> None:
    """`is_ours` gets the content of the file that is there, if one is."""
    if path.exists() and not (path.is_file() and is_ours(path.read_bytes())):
        raise InputError(
            f"{path} would be overwritten, and is not {kind} as parl_dqn writes it; "
            "move it away, or write to another place"
        )
