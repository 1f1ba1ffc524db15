"""Plots of release 0.1, which named no creator."""

import io
from pathlib import Path

from PIL import Image


def is_unsigned_plot(path: Path, data: bytes) -> bool:
    """They are known by their place and their measures."""
    signs = "settings.yaml", "sweep.md", "presets.json"  # of a run, a sweep or a search
    in_our_folder = any(path.with_name(name).exists() for name in signs)
    if not (in_our_folder and path.name in ("plot.png", "sweep.png") and b"Matplotlib" in data):
        return False
    with Image.open(io.BytesIO(data)) as picture:
        return picture.width in (840, 1200) and round(picture.info.get("dpi", [0])[0]) == 120
