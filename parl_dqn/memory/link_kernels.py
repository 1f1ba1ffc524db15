"""Making the links between the steps of an episode, and following them.

`stored` is a ring's `kernel_arrays`.
"""

import numpy as np

from parl_dqn._common.jit import helper, kernel
from parl_dqn.memory.storage_kernels import copy_row


@kernel(nogil=False)
def store_steps(
    steps: np.ndarray,
    actions: np.ndarray,
    obs: np.ndarray,
    next_obs: np.ndarray,
    last_ids: np.ndarray,
    stored: tuple[np.ndarray, ...],
    start: int,
    stop: int,
    first_id: int,
    oldest: int,
) -> None:
    """Those rows of a queue get the ids from `first_id` on, and are linked to their episodes."""
    action, reward, terminal, span, next, previous, _, _, pairs = stored
    for id, row in enumerate(range(start, stop), first_id):
        step, slot = steps[row], id % len(next)
        copy_row(actions[row], action[slot])
        reward[slot], terminal[slot], span[slot] = step["reward"], step["terminal"], 1
        if len(pairs):
            copy_row(obs[row], pairs[slot, 0])
            copy_row(next_obs[row], pairs[slot, 1])
        last, last_ids[step["env"]], next[slot] = last_ids[step["env"]], id, -1
        linked = step["length"] > 1 and oldest <= last < id
        if linked:
            next[last % len(next)] = slot
        if len(previous):
            previous[slot] = last % len(next) if linked else -1


@kernel
def sum_windows(
    stored: tuple[np.ndarray, ...],
    spans: np.ndarray,
    sums: np.ndarray,
    actions: np.ndarray,
    ends: np.ndarray,
    observations: np.ndarray,
    horizons: np.ndarray,
    returns: np.ndarray,
    ids: np.ndarray,
    first: int,
    end: int,
    n_step: int,
    gamma: float,
) -> bool:
    """False if an id is not stored.

    The rows of `spans` get each window's first slot, last slot and steps. Those of `sums` get its
    return, its discount, and a sign that is negative if the other player moves after it. `returns`
    gets its return by each of `horizons`.
    """
    action, reward, terminal, steps, next, _, opponent_next, ends_window, pairs = stored
    for i in range(len(ids)):
        if not first <= ids[i] < end:
            return False
        slot = spans[0, i] = ids[i] % len(next)
        total, discount, sign, length = 0.0, 1.0, 1.0, 0
        for age in range(n_step):
            total += sign * discount * reward[slot]
            for k in range(len(horizons)):
                so_far = returns[i, k] if age else 0.0
                returns[i, k] = so_far + sign * horizons[k] ** length * reward[slot]
            discount *= gamma if steps[slot] == 1 else gamma ** float(steps[slot])
            length += steps[slot]
            if len(opponent_next) and opponent_next[slot]:
                sign = -sign  # what is good for the other player is bad for this one
            cut = len(ends_window) and ends_window[slot]
            if age == n_step - 1 or terminal[slot] or next[slot] < 0 or cut:
                break
            slot = next[slot]
        spans[1, i], spans[2, i], ends[i] = slot, length, terminal[slot]
        sums[0, i], sums[1, i], sums[2, i] = total, 0.0 if terminal[slot] else sign * discount, sign
        for branch in range(actions.shape[1]):
            actions[i, branch] = action[spans[0, i], branch]
        for j in range(pairs.shape[2]):
            observations[0, i, j] = pairs[spans[0, i], 0, j]
        for j in range(pairs.shape[2]):
            observations[1, i, j] = pairs[slot, 1, j]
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


@kernel
def later_slots(next: np.ndarray, slots: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each slot, the one that lies that share, below 1, along the rest of its episode."""
    found = slots.copy()
    for i in range(len(slots)):
        slot, count = slots[i], 1
        while next[slot] >= 0 and count < len(next):
            slot, count = next[slot], count + 1
        for _ in range(int(shares[i] * count)):
            found[i] = next[found[i]]
    return found
