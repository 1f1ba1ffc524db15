"""Sequence replay. The memory holds single steps, each linked to its neighbours in the episode."""

from typing import NamedTuple

import numpy as np

from parl_dqn.memory.replay import (
    ReplayMemory,
    Sample,
    extra_column,
    next_ids,
    sample_ids,
    store,
    stored_ids,
)
from parl_dqn.memory.sequence_kernels import follow_links, sum_rewards
from parl_dqn.memory.transitions import Transitions

Ends = dict[int, tuple[int, int]]  # by environment: its last step's id, and number in the episode


class Sequences(NamedTuple):
    """B sequences of T steps. Rows go by time, and then by sequence."""

    # T * B n-step transitions. `obs` has n * B more rows, so that it holds each `next_obs` too.
    # A weight is 0 beyond the episode, and a sequence's weights add up to T times its own.
    steps: Sample
    state: np.ndarray  # [B, state_size], as it was stored at the start of the burn-in
    burn_in: np.ndarray | None  # the observations before the sequences
    begun: np.ndarray | None  # [burn-in, B, 1], false before the episode's first stored step
    next_rows: np.ndarray  # the row of `obs` that each `next_obs` is
    real: np.ndarray  # [T, B], false beyond the episode


def store_linked(memory: ReplayMemory, rows: Transitions, ends: Ends) -> None:
    """Takes raw steps, and moves `ends` on."""
    ids = next_ids(memory, len(rows.action)).tolist()
    store(memory, rows)
    links, stored = _links(memory), stored_ids(memory)
    for id, env, length in zip(ids, rows.env.tolist(), rows.length.tolist()):
        last, number = ends.get(env, (-1, 0))
        if length == number + 1 and last in stored:
            links[id % len(links), 0], links[last % len(links), 1] = last - id, id - last
        ends[env] = id, length


def sequences_around(
    memory: ReplayMemory,
    drawn: Sample,
    offsets: np.ndarray,
    length: int,
    burn_in: int,
    n_step: int,
    gamma: float,
) -> Sequences:
    """Each starts its offset before a drawn step, or else where the episode does."""
    size, stored = len(offsets), stored_ids(memory)
    ids = np.empty((burn_in + length + n_step, size), np.int64)
    follow_links(_links(memory), stored.start, stored.stop, drawn.ids, offsets, burn_in, ids)
    moves = ids[1:] != ids[:-1]
    lengths = 1 + moves[burn_in:].sum(0)
    inside = np.arange(length + n_step)[:, None] < lengths

    rows, count = sample_ids(memory, ids[burn_in:].ravel()), length * size
    rows.obs[~inside.ravel()] = rows.next_obs[~inside.ravel()]
    by_time = (column.reshape(-1, size) for column in (rows.reward, rows.terminal))
    returns, steps = (x.ravel() for x in sum_rewards(*by_time, lengths, n_step, gamma))
    last, real = np.arange(count) + (steps - 1) * size, inside[:length]
    weight = (real * (drawn.weight * length / real.sum(0))).astype(np.float32).ravel()
    mask = None if rows.next_mask is None else rows.next_mask[last]
    columns = rows.action[:count], returns, rows.next_obs[last], rows.terminal[last], steps, weight
    return Sequences(
        Sample(rows.obs, *columns, drawn.ids, mask),
        extra_column(memory, "state")[ids[0] % memory.max_size],
        sample_ids(memory, ids[:burn_in].ravel()).obs if burn_in else None,
        moves[:burn_in, :, None] if burn_in else None,
        last + size,
        real,
    )


def _links(memory: ReplayMemory) -> np.ndarray:
    """By slot, how far it is to the ids before and after. 0 stands for none."""
    return extra_column(memory, "links", np.zeros(2, np.int64))
