"""Passes over a batch that would be slow in NumPy."""

import numpy as np

from parl_dqn._common.jit import kernel


@kernel
def fill_discounts(gamma: float, steps: np.ndarray, terminal: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = (gamma if steps[i] == 1 else gamma ** float(steps[i])) * (1.0 - terminal[i])


@kernel
def blend_returns(
    target: np.ndarray,
    reward: np.ndarray,
    discount: np.ndarray,
    following: np.ndarray,
    q_lambda: float,
) -> np.ndarray:
    """λ-returns from one-step targets. `following[i]` is above i, or else -1."""
    returns = target.copy()
    for i in range(len(returns) - 1, -1, -1):
        if following[i] >= 0:
            returns[i] += q_lambda * (reward[i] + discount[i] * returns[following[i]] - target[i])
    return returns
