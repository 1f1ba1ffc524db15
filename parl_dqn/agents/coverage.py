"""How much of CQL's penalty a dataset needs. Where it has every action, the penalty only harms."""

import math

import numpy as np

from parl_dqn.agents.reward_scaling import LOG
from parl_dqn.memory import ReplayMemory
from parl_dqn.memory.replay import spread_windows

_LEAST_ROWS, _MOST_ROWS = 100, 2000
_LUCK, _PLAIN = 0.07, 0.3  # shares of the actions that are foretold, beyond those by chance


def alpha_for(memory: ReplayMemory, actions: int) -> float:
    """1, or down to 0 if the logged actions cannot be told from the observations."""
    ring = memory.step_ring
    count = min(len(memory) // 3, _MOST_ROWS)
    too_few = count < max(_LEAST_ROWS, 2 * math.prod(ring.shape or ()))  # to foretell anything
    if too_few or ring.columns["action"].ndim > 1:
        return 1.0
    rows = spread_windows(memory, count)
    legal, taken = rows.get("next_mask", np.ones((count, actions), bool)), rows["action"]
    odds = (legal / np.maximum(legal.sum(1, keepdims=True), 1))[legal.any(1)]
    if not len(odds) or (np.bincount(taken, minlength=actions) < odds.mean(0) * count / 2).any():
        return 1.0
    chance = odds.max(1).mean()
    right = max((guess == taken).mean() for guess in _guesses(rows["obs"], np.eye(actions)[taken]))
    foretold = (right - chance) / max(1 - chance, 1e-9)
    if (alpha := round(float(np.interp(foretold, (_LUCK, _PLAIN), (0, 1))), 2)) < 1:
        LOG.info(f"CQL's alpha is {alpha:g}, as the logged actions look random")
    return alpha


def _guesses(obs: np.ndarray, taken: np.ndarray) -> list[np.ndarray]:
    """Each row's action from the other rows': by the nearest one, and by ridge regression."""
    obs = obs.reshape(len(obs), -1).astype(float)
    obs = (obs - obs.mean(0)) / np.maximum(obs.std(0), 1e-30)
    products = obs @ obs.T
    distances = products.diagonal() - 2 * products
    np.fill_diagonal(distances, np.inf)
    inverse = np.linalg.inv(products + 1 + obs.shape[1] * np.eye(len(obs)))
    left_out = taken - inverse @ taken / inverse.diagonal()[:, None]
    return [taken[distances.argmin(1)].argmax(1), left_out.argmax(1)]
