"""Hindsight replay (Andrychowicz et al., 2017): a step, as if its goal had been a later result."""

from typing import Protocol

import numpy as np

from parl_dqn.memory.link_kernels import later_slots
from parl_dqn.memory.record import COLUMNS, Rows
from parl_dqn.memory.ring import Ring
from parl_dqn.memory.windows import n_step_window

NEW_GOALS = 4  # for each real one, as in the paper


class Goals(Protocol):
    achieved: slice  # of an encoded observation
    desired: slice
    draws: int  # batches so far

    def outcome(self, next_obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reward of arriving there, and whether that ends the task."""

    def require_same_rewards(self, next_obs: np.ndarray, stored: np.ndarray) -> None: ...


def hindsight_window(
    ring: Ring, ids: np.ndarray, n_step: int, gamma: float, goals: Goals, rng: np.random.Generator
) -> Rows:
    """`n_step_window`. A new goal is what this step or a later one of its episode achieved."""
    rows, links = n_step_window(ring, ids, n_step, gamma), ring.columns["next"]
    chosen = (rng.random(len(ids)) < NEW_GOALS / (NEW_GOALS + 1)).nonzero()[0]
    slots = ids[chosen] % ring.capacity
    later = later_slots(links, slots, rng.random(len(chosen)))
    new_goals = ring.storage.get(later, later)[1][:, goals.achieved]
    rows["obs"][chosen, goals.desired] = new_goals
    rows["reward"][chosen], rows["steps"][chosen] = 0, 0
    # With another goal a window may end elsewhere, so each is walked again.
    for _ in range(n_step):
        if not len(chosen):
            break
        step = n_step_window(ring, ring.ids_at(slots), 1, gamma)
        step["next_obs"][:, goals.desired] = rows["obs"][chosen, goals.desired]
        reward, ends = goals.outcome(step["next_obs"])
        step["terminal"] |= ends
        rows["reward"][chosen] += gamma ** rows["steps"][chosen] * reward
        rows["steps"][chosen] += step["steps"]
        for name in rows.keys() & {name for name, column in COLUMNS.items() if column.from_last}:
            rows[name][chosen] = step[name]
        rows["discount"][chosen] = gamma ** rows["steps"][chosen] * ~step["terminal"]
        goes_on = ~step["terminal"] & (links[slots] >= 0)
        chosen, slots = chosen[goes_on], links[slots[goes_on]]
    return rows
