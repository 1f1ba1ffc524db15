"""The episodes on which all of a study's policies are scored."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from parl_dqn.evaluation.episodes import TEST
from parl_dqn.runs.code_digest import digest_of


@dataclass(frozen=True)
class HeldOut:
    """`env_args` go over those of training. With `cases`, `episodes` is their number."""

    episodes: int
    env_args: dict[str, Any] = field(default_factory=dict)
    cases: list[Any] | None = None
    seed: int = TEST

    def digest(self) -> str:
        """It changes with the files that it names, too, so that no old score stands beside new."""
        files = [*_stamps([self.env_args, self.cases])]
        return digest_of([self.episodes, self.env_args, self.cases, self.seed, files])


def _stamps(value: Any) -> Iterator[tuple[str, int, int]]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _stamps(item)
    elif isinstance(value, str | Path) and os.path.exists(value):
        path = Path(value)
        for file in filter(Path.is_file, sorted(path.rglob("*")) if path.is_dir() else [path]):
            yield file.relative_to(path).as_posix(), file.stat().st_size, file.stat().st_mtime_ns
