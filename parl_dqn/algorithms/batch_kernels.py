"""A pass over a batch that would cost three NumPy calls an update."""

import numpy as np

from parl_dqn._common.jit import kernel


@kernel
def fill_discounts(gamma: float, steps: np.ndarray, terminal: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = (gamma if steps[i] == 1 else gamma ** float(steps[i])) * (1.0 - terminal[i])
