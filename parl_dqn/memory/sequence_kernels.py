"""The loops of sequence replay."""

import numpy as np

from parl_dqn._common.jit import helper, kernel


@helper(inline="always")
def _linked(links: np.ndarray, id: int, way: int, first: int, end: int) -> int:
    """The id before (way 0) or after (way 1) in the episode. It is the same where none is."""
    other = id + links[id % len(links), way]
    return other if first <= other < end else id


@kernel
def follow_links(
    links: np.ndarray,
    first: int,
    end: int,
    drawn: np.ndarray,
    offsets: np.ndarray,
    burn_in: int,
    ids: np.ndarray,
) -> None:
    """Fills a column of `ids` for each drawn one, which lies up to its offset after the burn-in.

    Beyond an episode's ends, its first or its last id repeats.
    """
    for column in range(len(drawn)):
        start = drawn[column]
        for _ in range(offsets[column]):
            start = _linked(links, start, 0, first, end)
        ids[burn_in, column] = start
        for row in range(burn_in - 1, -1, -1):
            ids[row, column] = _linked(links, ids[row + 1, column], 0, first, end)
        for row in range(burn_in + 1, len(ids)):
            ids[row, column] = _linked(links, ids[row - 1, column], 1, first, end)


@kernel
def sum_rewards(
    rewards: np.ndarray, terminal: np.ndarray, lengths: np.ndarray, n_step: int, gamma: float
) -> tuple[np.ndarray, np.ndarray]:
    """The n-step return of each step that has `n_step` rows after it, and how many it sums."""
    shape = len(rewards) - n_step, len(lengths)
    returns, steps = np.zeros(shape, np.float32), np.ones(shape, np.int64)
    for column in range(len(lengths)):
        for row in range(shape[0]):
            for age in range(min(n_step, lengths[column] - row)):
                returns[row, column] += gamma**age * rewards[row + age, column]
                steps[row, column] = age + 1
                if terminal[row + age, column]:
                    break
    return returns, steps
