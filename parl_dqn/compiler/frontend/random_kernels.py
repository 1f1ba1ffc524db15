"""Uniform numbers for dropout, many times as fast as Paddle draws them."""

import numpy as np

from parl_dqn._common.jit import kernel

# Those of SplitMix64 (Steele et al., 2014).
_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@kernel
def fill_uniform(out: np.ndarray, seed: np.uint64) -> None:
    """From 0 to below 1. Each number depends only on the seed and its place, so it vectorizes."""
    for i in range(len(out)):
        bits = seed + np.uint64(i) * _STEP
        bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
        bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
        out[i] = np.float32(np.int32(bits >> np.uint64(40))) * np.float32(2.0**-24)
