"""code.json: which version of the user's code a run was trained with."""

import json
import sys

from parl_dqn._common.files import write_text
from parl_dqn.runs.code_digest import Digests, functions_in
from parl_dqn.runs.folder import RunFolder
from parl_dqn.runs.json_files import reading_json

VERSION = 1
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"  # each has a bytecode of its own
_MIXED = "mixed"


def read_code(folder: RunFolder) -> tuple[str, Digests] | None:
    """Python's version and the digests. None if the run does not know, or has no such code."""
    if not folder.code.exists():
        return None
    with reading_json(folder.code, VERSION) as (stored, _):
        return str(stored["python"]), dict(stored["digests"])


def write_code(folder: RunFolder, digests: Digests) -> None:
    stored = {"format_version": VERSION, "python": _PYTHON, "digests": digests}
    write_text(folder.code, json.dumps(stored, indent=2) + "\n")


def edits(old: Digests, new: Digests) -> list[str]:
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]


def edits_since(folder: RunFolder, digests: Digests) -> list[str]:
    if (stored := read_code(folder)) is None:
        return []
    return edits(stored[1], digests) if stored[0] == _PYTHON else ["the version of Python"]


def follow_code(folder: RunFolder, digests: Digests) -> list[str]:
    """Returns the functions that a resume finds edited. The run is then of neither version."""
    if (stored := read_code(folder)) is None:
        if digests:
            write_code(folder, digests)
        return []
    python, old = stored
    # Values may have changed by running, and under another Python there is no telling.
    edited = edits(functions_in(old), functions_in(digests)) if python == _PYTHON else []
    if edited := [name for name in edited if old.get(name) != _MIXED]:
        write_code(folder, old | dict.fromkeys(edited, _MIXED))
    return edited
