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
def pack_one_hot(
    obs: np.ndarray, next_obs: np.ndarray, edges: np.ndarray, pairs: np.ndarray
) -> bool:
    """Keeps a number, or a one-hot part's index (-1 if it is all 0). False if a part is neither."""
    for i in range(len(obs)):
        for part in range(len(edges) - 1):
            start, stop = edges[part], edges[part + 1]
            for side in range(2):
                kept = -1.0
                for j in range(start, stop):
                    value = next_obs[i, j] if side else obs[i, j]
                    if stop - start == 1:
                        kept = value
                    elif value != 0:
                        if value != 1 or kept >= 0 or j - start >= 2**24:  # exact in a float32
                            return False
                        kept = j - start
                pairs[i, side, part] = kept
    return True


@kernel
def unpack_one_hot(
    pairs: np.ndarray, slots: np.ndarray, edges: np.ndarray, zeros: np.ndarray
) -> None:
    for i in range(len(slots)):
        for part in range(len(edges) - 1):
            start, size = edges[part], edges[part + 1] - edges[part]
            for side in range(2):
                kept = pairs[slots[i], side, part]
                if size == 1:
                    zeros[side, i, start] = kept
                elif 0 <= kept < size:
                    zeros[side, i, start + int(kept)] = 1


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
    obs: np.ndarray,
    next_obs: np.ndarray,
    frames: np.ndarray,
    recent_hashes: np.ndarray,
    written: int,
    positions: np.ndarray,
    written_before: np.ndarray,
) -> int:
    """Finds each frame of the stacks [N, history, size] among the recent ones, or else adds it.

    Returns the new `written`.
    """
    window, history = len(recent_hashes), obs.shape[1]
    for row in range(len(obs)):
        written_before[row] = written
        for i in range(2 * history):
            frame, digest = obs[row, i] if i < history else next_obs[row, i - history], np.uint32(0)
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
            positions[row, i] = number % len(frames)
    return written
