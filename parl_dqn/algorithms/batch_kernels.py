"""Two passes over a batch that would cost five NumPy calls an update."""

import numpy as np

from parl_dqn._common.jit import kernel


@kernel
def fill_discounts(gamma: float, steps: np.ndarray, terminal: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = (gamma if steps[i] == 1 else gamma ** float(steps[i])) * (1.0 - terminal[i])


@kernel
def all_below(actions: np.ndarray, count: int) -> bool:
    fits = True
    for action in actions:
        fits &= 0 <= action < count
    return fits
