"""Copying transitions out of a memory, and frames into it."""

import numpy as np

from parl_dqn._common.jit import helper, kernel


@helper(inline="always")
def _copy(source: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):  # a slice assignment would check for overlap and be slower
        out[i] = source[i]


@kernel
def spread_evenly(
    uniform: np.ndarray, first: int, count: int, ids: np.ndarray, weights: np.ndarray
) -> None:
    """Several times quicker than `rng.integers` at the size of a batch."""
    for i in range(len(uniform)):
        ids[i], weights[i] = first + int(uniform[i] * count), 1.0


@kernel
def gather_pairs(pairs: np.ndarray, slots: np.ndarray, out: np.ndarray) -> None:
    """From [capacity, 2, size] to [2, batch, size]."""
    for i in range(len(slots)):
        for side in range(2):
            _copy(pairs[slots[i], side], out[side, i])


@kernel
def gather_rows(
    rows: np.ndarray,
    ids: np.ndarray,
    first: int,
    end: int,
    slots: np.ndarray,
    action: np.ndarray,
    reward: np.ndarray,
    terminal: np.ndarray,
    steps: np.ndarray,
) -> bool:
    """Splits the records of `ids` into columns. False if an id is not among those stored."""
    for i in range(len(ids)):
        if not first <= ids[i] < end:
            return False
        slots[i] = ids[i] % len(rows)
        row = rows[slots[i]]
        action[i], reward[i] = row["action"], row["reward"]
        terminal[i], steps[i] = row["terminal"], row["steps"]
    return True


@kernel
def intern_frames(
    new: np.ndarray,
    frames: np.ndarray,
    recent_hashes: np.ndarray,
    written: int,
    positions: np.ndarray,
) -> int:
    """Finds each new frame among the recent ones, or else adds it. Returns the new `written`."""
    window = len(recent_hashes)
    for i in range(len(new)):
        frame, digest = new[i], np.uint32(0)
        for j in range(len(frame)):
            digest = np.uint32(digest + np.uint32(frame[j]) * np.uint32(j * j + 1))
        for number in range(written - 1, max(0, written - window) - 1, -1):
            if recent_hashes[number % window] == digest:
                old, difference = frames[number % len(frames)], np.uint8(0)
                for j in range(len(frame)):
                    difference = np.uint8(difference | (old[j] ^ frame[j]))
                if not difference:
                    break
        else:
            number = written
            written += 1
            _copy(frame, frames[number % len(frames)])
            recent_hashes[number % window] = digest
        positions[i] = number % len(frames)
    return written
