"""The loop of n-step returns."""

import numpy as np
from numba import types

from parl_dqn._common.jit import helper, kernel

copy_bytes = types.ExternalFunction("memmove", types.intp(types.intp, types.intp, types.intp))


@helper(inline="always")
def _complete(rows: np.ndarray, count: int, oldest: int, spans: np.ndarray, done: int) -> int:
    for i in range(oldest):
        spans[0, done + i], spans[1, done + i] = rows[i], rows[count - 1]
        spans[2, done + i] = count - i
    for i in range(count - oldest):
        rows[i] = rows[i + oldest]
    return done + oldest


@kernel
def sum_returns(
    routes: np.ndarray,
    env: np.ndarray,
    length: np.ndarray,
    terminal: np.ndarray,
    ended: np.ndarray,
    returns: np.ndarray,
    opponent_next: np.ndarray,
    waiting: np.ndarray,
    counts: np.ndarray,
    spans: np.ndarray,
    start: int,
    gamma: float,
) -> int:
    """Adds the rewards from row `start` on to the `returns` of the rows that wait, [envs, n].

    Fills `spans` with the first row, last row and steps of each complete transition; counts them.
    A route is three addresses, the bytes in a row, and whether the last step's row is passed on.
    """
    for given, held, _, size, _ in routes:
        copy_bytes(held + start * size, given, len(env) * size)
    done = 0
    for i in range(len(env)):
        rows, count = waiting[env[i]], counts[env[i]]
        if length[i] == 1:  # whatever waits is of an episode that was broken off
            done, count = _complete(rows, count, count, spans, done), 0
        discounted = returns[start + i]
        for age in range(count):
            discounted *= gamma
            row = rows[count - 1 - age]
            if len(opponent_next):  # a game, where the other player's rewards count against one
                returns[row] += -discounted if opponent_next[row] else discounted
                opponent_next[row] ^= opponent_next[start + i]
            else:
                returns[row] += discounted
        rows[count] = start + i
        count += 1
        oldest = count if terminal[i] or ended[i] else int(count == len(rows))
        done, counts[env[i]] = _complete(rows, count, oldest, spans, done), count - oldest
    for _, held, out, size, from_last in routes:
        for i in range(done):
            copy_bytes(out + i * size, held + spans[from_last, i] * size, size)
    return done
