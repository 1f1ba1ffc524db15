"""The targets and the loss of the algorithms that learn one value an action."""

import math

import numpy as np

from parl_dqn._common.jit import kernel


@kernel
def target(
    next_q: np.ndarray,
    chooser: np.ndarray,
    mask: np.ndarray,
    reward: np.ndarray,
    discount: np.ndarray,
    out: np.ndarray,
) -> None:
    """Bootstraps from `next_q` at the legal action that `chooser` likes best. No mask: no rows."""
    for row in range(len(out)):
        best = -1
        for action in range(next_q.shape[1]):
            legal = len(mask) == 0 or mask[row, action]
            if legal and (best < 0 or chooser[row, action] > chooser[row, best]):
                best = action
        out[row] = reward[row] + discount[row] * next_q[row, best]


@kernel
def loss(
    q: np.ndarray,
    action: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray,
    huber: bool,
    gradient: np.ndarray,
    priority: np.ndarray,
) -> float:
    """Returns the weighted mean loss, and fills in its gradient by `q` and each |TD error|."""
    size, total = len(q), 0.0
    for row in range(size):
        error = q[row, action[row]] - target[row]
        if not huber:
            value, slope = error * error, 2.0 * error
        elif abs(error) <= 1:
            value, slope = 0.5 * error * error, error
        else:
            value, slope = abs(error) - 0.5, 1.0 if error > 0 else -1.0
        total += weight[row] * value
        priority[row] = abs(error)
        for column in range(q.shape[1]):
            gradient[row, column] = weight[row] * slope / size if column == action[row] else 0.0
    return total / size


@kernel
def log_policy(q: np.ndarray, action: np.ndarray, temperature: float, out: np.ndarray) -> None:
    """temperature * log softmax(q / temperature), at each row's action."""
    for row in range(len(out)):
        best, odds = q[row, 0], 0.0
        for column in range(q.shape[1]):
            best = max(best, q[row, column])
        for column in range(q.shape[1]):
            odds += math.exp((q[row, column] - best) / temperature)
        out[row] = q[row, action[row]] - best - temperature * math.log(odds)


@kernel
def soft_value(
    q: np.ndarray, chooser: np.ndarray, mask: np.ndarray, temperature: float, out: np.ndarray
) -> None:
    """The mean of q - temperature * log policy, under `chooser`'s softmax over legal actions."""
    for row in range(len(out)):
        best, odds, total = -math.inf, 0.0, 0.0
        for action in range(q.shape[1]):
            if len(mask) == 0 or mask[row, action]:
                best = max(best, chooser[row, action])
        for action in range(q.shape[1]):
            if len(mask) == 0 or mask[row, action]:
                gap = chooser[row, action] - best
                share = math.exp(gap / temperature)
                odds += share
                total += share * (q[row, action] - gap)
        out[row] = total / odds + temperature * math.log(odds)
