"""Telling whether a dataset that has moved is the one that a run was trained on."""

import zlib

import numpy as np

from parl_dqn.memory import ReplayMemory

_ROWS_AT_ONCE = 256


def logged_checksum(memory: ReplayMemory, single: np.ndarray) -> int:
    """Of the first slots. Only those that are `single` steps count with their outcome."""
    total, slots = 0, np.arange(len(single))
    for part in np.array_split(slots, len(slots) // _ROWS_AT_ONCE + 1):
        rows = memory.windows_at(memory.step_ring.ids_at(part))
        outcome = [rows[name][single[part]] for name in ("reward", "next_obs", "terminal")]
        for column in (rows["obs"], rows["action"], *outcome):
            total = zlib.crc32(column.tobytes(), total)
    return total
