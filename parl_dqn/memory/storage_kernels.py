"""Copying transitions out of a memory, and frames into it."""

import numpy as np

from parl_dqn._common.jit import helper, kernel


@helper(inline="always")
def copy_row(source: np.ndarray, out: np.ndarray) -> None:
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
def gather_pairs(pairs: np.ndarray, first: np.ndarray, last: np.ndarray, out: np.ndarray) -> None:
    """From [capacity, 2, ...] to [2, batch, ...]."""
    size = pairs.size // (2 * len(pairs))
    flat, flat_out = pairs.reshape(len(pairs), 2, size), out.reshape(2, len(first), size)
    for i in range(len(first)):
        copy_row(flat[first[i], 0], flat_out[0, i])
        copy_row(flat[last[i], 1], flat_out[1, i])


@kernel
def pack(obs: np.ndarray, next_obs: np.ndarray, parts: np.ndarray, pairs: np.ndarray) -> bool:
    """Keeps a number, bits, or a one-hot part's index (-1 if all are 0). False for a misfit."""
    for i in range(len(obs)):
        for side in range(2):
            start = 0
            for part, size in enumerate(parts):
                kept = 0.0 if size < 0 else -1.0
                for j in range(abs(size)):
                    value = next_obs[i, start + j] if side else obs[i, start + j]
                    if size == 1:
                        kept = value
                    elif value != 0:
                        if value != 1 or (size > 0 and (kept >= 0 or j >= 2**24)):
                            return False
                        kept = kept + (1 << j) if size < 0 else j
                pairs[i, side, part] = kept
                start += abs(size)
    return True


@kernel
def unpack(pairs: np.ndarray, parts: np.ndarray, zeros: np.ndarray) -> None:
    for side in range(2):
        for i in range(pairs.shape[1]):
            start = 0
            for part, size in enumerate(parts):
                kept = pairs[side, i, part]
                if size == 1:
                    zeros[side, i, start] = kept
                elif 0 <= kept < size:
                    zeros[side, i, start + int(kept)] = 1
                elif size < 0 and kept:
                    for j in range(-size):
                        zeros[side, i, start + j] = int(kept) >> j & 1
                start += abs(size)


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
                copy_row(frame, frames[number % len(frames)])
                recent_hashes[number % window] = digest
            positions[row, i] = number % len(frames)
    return written
