"""A range for C51 that holds the returns in the memory."""

import numpy as np

from parl_dqn.memory.ring import Ring
from parl_dqn.memory.windows import lambda_returns

_ROOM = 2.0  # a better policy earns more than any that has been seen
_FULL = 0.75  # the share of an end that returns may reach before it moves


def widened(
    ring: Ring, gamma: float, ends: tuple[float, float], at_goals: tuple[np.ndarray, np.ndarray]
) -> tuple[float, float]:
    """`ends`, or a wider range. Both are in the units of the stored rewards.

    `at_goals` has rewards that hindsight may add, and whether each is the last.
    """
    returns = at_goals[0] / np.maximum(1 - gamma * ~at_goals[1], 1 / len(ring.ids))
    ends = float(returns.min(initial=ends[0])), float(returns.max(initial=ends[1]))
    for rewards in np.atleast_2d(ring.columns.get("agent_rewards", ring.columns["reward"]).T):
        ends = _widened(ring, rewards, gamma, ends)
    return ends


def _widened(
    ring: Ring, rewards: np.ndarray, gamma: float, ends: tuple[float, float]
) -> tuple[float, float]:
    slots, columns = np.arange(ring.first, ring.end) % ring.capacity, ring.columns
    rewards, next = rewards[slots].astype(float), columns["next"][slots]
    discounts = gamma ** columns["steps"][slots].astype(float) * ~columns["terminal"][slots]
    if "opponent_next" in columns:
        discounts[columns["opponent_next"][slots]] *= -1
    steady = 1 / (1 - gamma) if gamma < 1 else len(slots)
    # Where an episode was cut, the rewards go on as they have on average.
    cut = (next < 0) * (gamma < 1) * np.abs(discounts) * rewards.mean() * steady
    returns = lambda_returns(ring, rewards + cut, rewards, discounts, 1.0)
    if "opponent_next" in columns:
        returns, rewards = np.append(returns, -returns), np.append(rewards, -rewards)

    def end(now: float, seen: float, reward: float) -> float:
        possible = max(reward * steady, seen)
        return now if seen <= _FULL * now else max(now, min(_ROOM * seen, possible))

    low = end(-ends[0], -returns.min(), -rewards.min())
    return -float(low), float(end(ends[1], returns.max(), rewards.max()))
