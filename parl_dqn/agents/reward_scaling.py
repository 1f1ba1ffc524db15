"""Bringing rewards to the size that a network learns best from."""

import logging
from typing import Any

import numpy as np

from parl_dqn._paddle.private import accumulators_of
from parl_dqn.core.algorithm import optimizers_of
from parl_dqn.memory import ReplayMemory
from parl_dqn.memory.replay import spread_windows

LOG = logging.getLogger("parl_dqn.scaling")
LOG.setLevel(logging.INFO)

_ORDINARY_REWARDS = 0.009, 50.0
_LEAST_RISE, _GOALS_TRIED = 10_000, 16


def rewards_of(memory: ReplayMemory) -> tuple[np.ndarray, np.ndarray]:
    """Every stored reward, and how many steps each one sums."""
    ring = memory.step_ring
    if "agent_rewards" in ring.columns:
        return ring.columns["agent_rewards"][: ring.used], ring.columns["steps"][: ring.used, None]
    return ring.columns["reward"][: ring.used], ring.columns["steps"][: ring.used]


def suitable_scale(returns: np.ndarray, steps: np.ndarray) -> float:
    """What brings the mean size of the rewards, other than 0, to 1; or 1 if that is ordinary."""
    if not returns.any():
        return 1.0
    mean, (low, high) = np.abs(returns / steps)[returns != 0].mean(dtype=float), _ORDINARY_REWARDS
    # A tiny cost for each step may go with a goal of ordinary size.
    if mean <= high and (mean >= low or np.abs(returns).max() >= 50 * low):
        return 1.0
    return float(f"{1 / mean:.2g}")


def at_goals(memory: ReplayMemory) -> tuple[np.ndarray, np.ndarray]:
    """What hindsight pays at some goals, and whether they end the task. None may be stored yet."""
    if (goals := memory.goals) is None:
        return np.zeros(0), np.zeros(0, bool)
    reached = spread_windows(memory, _GOALS_TRIED)["next_obs"]
    reached[:, goals.desired] = reached[:, goals.achieved]
    return goals.outcome(reached)


def learnt_rewards(memory: ReplayMemory) -> tuple[np.ndarray, np.ndarray]:
    """`rewards_of`, and those `at_goals`."""
    (rewards, steps), more = rewards_of(memory), at_goals(memory)[0]
    if not len(more):
        return rewards, steps
    return np.append(rewards, more), np.append(steps, np.ones_like(more))


def reward_scale_for(memory: ReplayMemory) -> float:
    if (scale := suitable_scale(*learnt_rewards(memory))) != 1:
        LOG.info(
            f"reward_scale is {scale:g}, as the rewards are about {1 / scale:.2g} in size; "
            "Q-values, v_min and v_max are in the scaled units, and scores are not"
        )
    return scale


def rescaled_rewards(memory: ReplayMemory, scale: float) -> float:
    """That scale; or a new one, if the rewards have drifted far from the size that it suits."""
    returns, steps = learnt_rewards(memory)
    factor = suitable_scale(returns * np.float64(scale), steps)
    # Small costs may only lack their goal for a while, so a rise needs more evidence.
    suits = factor >= 1 and (factor < _LEAST_RISE or len(memory) < memory.max_size)
    return scale if suits else reward_scale_for(memory)


def shrink_values(alg: Any, factor: float) -> None:
    """After rewards have grown. The moments of their gradients would stall Adam for long."""
    if getattr(alg, "value_scaling", None):
        alg.value_scaling.multiply(alg, factor)
    for optimizer in optimizers_of(alg).values():
        for tensors in accumulators_of(optimizer):
            for tensor in (x for kind, x in tensors.items() if "pow" not in kind):
                tensor.set_value(np.zeros_like(tensor.numpy()))
