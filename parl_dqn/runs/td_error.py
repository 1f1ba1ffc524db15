"""One measure of fit for every algorithm, since their losses cannot be compared."""

import numpy as np

from parl_dqn._common.means import muted
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.agents.loop import Loop
from parl_dqn.memory.replay import spread_windows

_TRANSITIONS = 64


def mean_td_error(loop: Loop) -> float | None:
    """The mean of |reward + gamma * max Q(next_obs) - Q(obs, action)|, in the task's own units.

    The transitions come evenly from the whole memory, whatever its priorities.
    """
    policy, scale = loop.policy.greedy, loop.learner.scales.reward_scale or 1.0
    has_several_views = loop.task.agents or (loop.task.is_game and loop.state is not None)
    if not (loop.policy.totals.updates and loop.agent.memory) or has_several_views:
        return None
    rows, actions = spread_windows(loop.agent.memory, _TRANSITIONS), policy.actions
    with globals_untouched(), muted():
        q = np.array(policy.q_values(rows["obs"], state=(state := rows.get("state"))))
        if state is not None:
            state += loop.task.feedback(rows["action"], rows["reward"])
        next_q = policy.q_values(rows["next_obs"], state=state)
    next_q = np.where(rows.get("next_mask", True) | rows["terminal"][:, None], next_q, -np.inf)
    starts = np.cumsum([0, *(actions.branches or [0])[:-1]])
    taken = np.take_along_axis(q, rows["action"].reshape(len(q), -1) + starts, 1).mean(1)
    best = np.maximum.reduceat(next_q, starts, axis=1).mean(1)
    target = rows["reward"] + rows["discount"] * np.where(np.isinf(best), 0, best) / scale
    return float(np.abs(target - taken / scale).mean())
