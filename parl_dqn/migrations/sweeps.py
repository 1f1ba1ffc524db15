"""Sweeps from before study.json. Each seed was scored on episodes of its own."""

import re
from pathlib import Path
from typing import Any

_HEADING = "new episodes: interquartile mean of the runs [95% bootstrap interval]"


def upgrade_scores(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """Version 1 has only the means. Each stands as one episode, which no other run has played."""
    if version >= 2:
        return stored
    played = {name: {"returns": [stored[name]], "info": {}} for name in ("best", "last")}
    return {**stored, "key": None, "played": played}


def upgrade_search(stored: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1 searched only by the return."""
    return {"metric": "return", **stored}


def variants_in(out: Path) -> dict[str, list[Path]]:
    """The runs of each variant's folder."""
    variants: dict[str, list[Path]] = {}
    for file in sorted(out.glob("[!.]*/seed*/settings.yaml")):
        variants.setdefault(file.parents[1].name, []).append(file.parent)
    return variants


def label_of(folder: str, settings: list[str]) -> str:
    """A folder's name has an underscore for the space before each varied setting."""
    names = "|".join(sorted(settings, key=len, reverse=True))
    return re.sub(rf"_((?:{names})(?:\.\w+)?=)", r" \1", folder)


def is_unlisted_table(data: bytes) -> bool:
    """Whether it is a sweep.md of that time, with no notes added."""
    heading, *rows = data.decode(errors="replace").splitlines() or [""]
    return heading.endswith(_HEADING) and all(row.startswith("|") for row in rows if row)
