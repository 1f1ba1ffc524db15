"""Epsilon-greedy for many environments at once."""

import numpy as np

from parl_dqn._common.jit import kernel


@kernel
def epsilon_greedy(
    q: np.ndarray, uniform: np.ndarray, epsilon: float, actions: np.ndarray
) -> float:
    """Fills `actions`, never with one whose value is -inf. Returns the sum of the best values."""
    total = 0.0
    for row in range(len(q)):
        actions[row] = q[row].argmax()
        total += q[row, actions[row]]
        if uniform[row] < epsilon:  # it is then uniform below epsilon, and serves again
            legal = 0
            for action in range(q.shape[1]):
                legal += q[row, action] != -np.inf
            skip = int(uniform[row] / epsilon * legal)
            for action in range(q.shape[1]):
                if q[row, action] != -np.inf and skip >= 0:
                    actions[row], skip = action, skip - 1
    return total
