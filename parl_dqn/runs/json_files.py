"""Reading the JSON files of runs and studies."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn.state.archive import require_version


@contextmanager
def reading_json(path: Path, newest: int, advice: str = "") -> Iterator[tuple[dict[str, Any], int]]:
    """Its values, and its format's version. An error in the block counts as damage to the file."""
    try:
        stored = json.loads(path.read_bytes())
        require_version("it", version := stored["format_version"], newest)
        del stored["format_version"]
        yield stored, version
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"cannot read {path}: {error}{advice and f'; {advice}'}") from None
