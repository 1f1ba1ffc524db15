"""Making the links between the steps of an episode, and following them."""

import numpy as np

from parl_dqn._common.jit import helper, kernel


@kernel
def link_steps(
    envs: np.ndarray,
    lengths: np.ndarray,
    last_ids: np.ndarray,
    first_id: int,
    oldest: int,
    next: np.ndarray,
    previous: np.ndarray,
) -> None:
    """For the steps that have just got the ids from `first_id` on. `previous` may be empty."""
    for i in range(len(envs)):
        last, slot = last_ids[envs[i]], (first_id + i) % len(next)
        if lengths[i] > 1 and oldest <= last < first_id + i:
            next[last % len(next)] = slot
            if len(previous):
                previous[slot] = last % len(next)
        last_ids[envs[i]] = first_id + i


@kernel
def sum_windows(
    ids: np.ndarray,
    first: int,
    end: int,
    n_step: int,
    gamma: float,
    next: np.ndarray,
    reward: np.ndarray,
    terminal: np.ndarray,
    steps: np.ndarray,
    opponent_next: np.ndarray,
    spans: np.ndarray,
    sums: np.ndarray,
) -> bool:
    """False if an id is not stored. `opponent_next` is empty, except in a game.

    The rows of `spans` get each window's first slot, last slot and steps. Those of `sums` get its
    return, its discount, and a sign that is negative if the other player moves after it.
    """
    for i in range(len(ids)):
        if not first <= ids[i] < end:
            return False
        slot = spans[0, i] = ids[i] % len(next)
        total, discount, sign, length = 0.0, 1.0, 1.0, 0
        for age in range(n_step):
            total += sign * discount * reward[slot]
            discount *= gamma if steps[slot] == 1 else gamma ** float(steps[slot])
            length += steps[slot]
            if len(opponent_next) and opponent_next[slot]:
                sign = -sign  # what is good for the other player is bad for this one
            if terminal[slot] or next[slot] < 0 or age == n_step - 1:
                break
            slot = next[slot]
        spans[1, i], spans[2, i] = slot, length
        sums[0, i], sums[1, i], sums[2, i] = total, 0.0 if terminal[slot] else sign * discount, sign
    return True


@helper(inline="always")
def _before(slot: int, next: np.ndarray, previous: np.ndarray, first: int, count: int) -> int:
    other = previous[slot]  # which may have left the memory since
    kept = other >= 0 and next[other] == slot and (other - first) % len(next) < count
    return other if kept else slot


@kernel
def follow_links(
    next: np.ndarray,
    previous: np.ndarray,
    first: int,
    count: int,
    drawn: np.ndarray,
    offsets: np.ndarray,
    burn_in: int,
    slots: np.ndarray,
) -> None:
    """Fills a column of `slots` for each drawn one, which lies up to its offset after the burn-in.

    Beyond an episode's ends, its first or its last slot repeats.
    """
    for column in range(len(drawn)):
        start = drawn[column]
        for _ in range(offsets[column]):
            start = _before(start, next, previous, first, count)
        slots[burn_in, column] = start
        for row in range(burn_in - 1, -1, -1):
            slots[row, column] = _before(slots[row + 1, column], next, previous, first, count)
        for row in range(burn_in + 1, len(slots)):
            slot = slots[row - 1, column]
            slots[row, column] = slot if next[slot] < 0 else next[slot]


@kernel
def blend_returns(
    target: np.ndarray,
    reward: np.ndarray,
    discount: np.ndarray,
    following: np.ndarray,
    q_lambda: float,
) -> np.ndarray:
    """λ-returns from one-step targets. `following[i]` is above i, or else -1."""
    returns = target.copy()
    for i in range(len(returns) - 1, -1, -1):
        if following[i] >= 0:
            returns[i] += q_lambda * (reward[i] + discount[i] * returns[following[i]] - target[i])
    return returns
