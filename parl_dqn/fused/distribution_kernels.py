"""The targets and losses of C51 and of quantile regression."""

import math

import numpy as np

from parl_dqn._common.jit import kernel

_ANY_ORDER = {"reassoc", "contract", "nsz"}  # lets sums be vectorised, and keeps NaNs
_LEAST_LOGIT = np.float32(-40.0)  # smaller chances would lead to slow, denormal gradients


@kernel(fastmath=_ANY_ORDER)
def means(atoms: np.ndarray, out: np.ndarray) -> None:
    for row in range(atoms.shape[0]):
        for action in range(atoms.shape[1]):
            total = np.float32(0.0)
            for i in range(atoms.shape[2]):
                total += atoms[row, action, i]
            out[row, action] = total / atoms.shape[2]


@kernel
def below_largest(logits: np.ndarray, out: np.ndarray) -> None:
    for row in range(logits.shape[0]):
        largest = logits[row, 0]
        for i in range(logits.shape[1]):
            largest = logits[row, i] if logits[row, i] > largest else largest
        for i in range(logits.shape[1]):
            gap = logits[row, i] - largest
            out[row, i] = _LEAST_LOGIT if gap < _LEAST_LOGIT else gap


@kernel(fastmath=_ANY_ORDER)
def normalise(odds: np.ndarray) -> None:
    for row in range(odds.shape[0]):
        total = np.float32(0.0)
        for i in range(odds.shape[1]):
            total += odds[row, i]
        scale = np.float32(1.0) / total
        for i in range(odds.shape[1]):
            odds[row, i] *= scale


@kernel
def project(
    chances: np.ndarray,
    reward: np.ndarray,
    discount: np.ndarray,
    low: float,
    high: float,
    out: np.ndarray,
) -> None:
    """Adds each moved atom's chance to its two neighbours in `out`."""
    last = chances.shape[1] - 1
    for row in range(len(out)):
        first = (reward[row] + discount[row] * low - low) * last / (high - low)
        for i in range(last + 1):
            place = first + i * float(discount[row])
            place = min(place, last) if place > 0 else 0.0  # in bounds even if it is NaN
            below = min(int(place), last - 1)
            out[row, below] += chances[row, i] * (below + 1 - place)
            out[row, below + 1] += chances[row, i] * (place - below)


@kernel(fastmath=_ANY_ORDER)
def cross_entropy(
    logits: np.ndarray,
    chances: np.ndarray,
    action: np.ndarray,
    target: np.ndarray,
    log_target: np.ndarray,
    weight: np.ndarray,
    gradient: np.ndarray,
    priority: np.ndarray,
) -> float:
    """Returns the weighted mean loss, and fills in its gradient and each KL divergence."""
    size, atoms = logits.shape
    total = 0.0
    gradient.fill(0)
    for row in range(size):
        likeliest = 0
        for i in range(atoms):
            likeliest = i if logits[row, i] > logits[row, likeliest] else likeliest
        largest, log_largest = logits[row, likeliest], np.float32(math.log(chances[row, likeliest]))
        loss = entropy = mass = np.float32(0.0)
        for i in range(atoms):
            loss -= target[row, i] * (logits[row, i] - largest + log_largest)
            entropy -= target[row, i] * log_target[row, i]
            mass += target[row, i]
        share, taken = np.float32(weight[row] / size), action[row]
        for i in range(atoms):
            gradient[row, taken, i] = share * (mass * chances[row, i] - target[row, i])
        total += weight[row] * loss
        priority[row] = loss - entropy if loss > entropy else 0.0
    return total / size


@kernel(fastmath=_ANY_ORDER)
def quantile_loss(
    out: np.ndarray,
    action: np.ndarray,
    target: np.ndarray,
    fractions: np.ndarray,
    kappa: float,
    weight: np.ndarray,
    gradient: np.ndarray,
    priority: np.ndarray,
) -> float:
    """Returns the weighted mean loss, and fills in its gradient and each |TD error| of means."""
    size, samples = target.shape
    one, half_kappa = np.float32(1.0), np.float32(kappa / 2)
    steepness = np.float32(1 / max(kappa, 1e-20))
    total = 0.0
    gradient.fill(0)
    for row in range(size):
        taken, gap = action[row], 0.0
        for i in range(len(fractions)):
            quantile, fraction = out[row, taken, i], fractions[i]
            loss = pull = np.float32(0.0)
            for j in range(samples):
                error = target[row, j] - quantile
                slope = error * steepness
                slope = one if slope > one else slope
                slope = -one if slope < -one else slope
                tilted = slope * (one - fraction if error < 0 else fraction)
                loss += tilted * (error - half_kappa * slope)
                pull += tilted
            total += weight[row] * loss
            gradient[row, taken, i] = -weight[row] * pull / (size * samples)
            gap -= quantile / len(fractions)
        for j in range(samples):
            gap += target[row, j] / samples
        priority[row] = abs(gap)
    return total / (size * samples)
