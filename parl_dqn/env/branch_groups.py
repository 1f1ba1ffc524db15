"""Branches of like size, which are padded to one width and then handled as rows of one array."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_FREE_PADDING = 64  # so few places cost less than a second group


class BranchGroup(NamedTuple):
    size: int  # how many branches
    width: int
    branches: np.ndarray  # [size], which ones
    # [size * width]: where each value lies among those of all branches. Padding lies just beyond.
    places: np.ndarray


def branch_groups(branches: Sequence[int]) -> tuple[BranchGroup, ...]:
    """Padding at most about doubles the values. One group holds all branches if that allows it."""
    sizes = np.array(branches, np.int64)
    starts, total = sizes.cumsum() - sizes, sizes.sum()
    octaves = np.ceil(np.log2(sizes))
    if len(sizes) * sizes.max() <= 2 * total + _FREE_PADDING:
        octaves[:] = 0
    groups = []
    for octave in np.unique(octaves):
        (members,) = (octaves == octave).nonzero()
        values = np.arange(sizes[members].max())
        places = np.where(values < sizes[members, None], starts[members, None] + values, total)
        groups.append(BranchGroup(len(members), len(values), members, places.ravel()))
    return tuple(groups)
