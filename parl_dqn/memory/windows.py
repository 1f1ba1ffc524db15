"""What is made of drawn steps, by following their links: n-step returns, λ-returns, sequences.

A window is cut short where the episode ends, and at its newest stored step.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn.memory.link_kernels import blend_returns, follow_links, sum_windows
from parl_dqn.memory.record import COLUMNS, Rows
from parl_dqn.memory.ring import USUAL, Ring


def window_room(
    stored: tuple[np.ndarray, ...], size: int, horizons: Sequence[float]
) -> tuple[np.ndarray, ...]:
    """What `sum_windows` writes into, for a ring's `kernel_arrays`."""
    action = np.empty((size, stored[0].shape[1]), stored[0].dtype)
    spans, sums = np.empty((3, size), np.int64), np.empty((3, size), np.float32)
    pairs = np.empty((2, size, stored[-1].shape[2]), np.float32)
    returns = np.empty((size, len(horizons)), np.float32)
    return spans, sums, action, np.empty(size, bool), pairs, np.array(horizons, float), returns


def n_step_window(
    ring: Ring, ids: np.ndarray, n_step: int, gamma: float, horizons: Sequence[float] = ()
) -> Rows:
    """A transition from each id on. `discount` is what the value of `next_obs` counts for.

    With `horizons`, `reward` is [B, K], and is summed by each of those in place of `gamma`.
    """
    stored, size, columns = ring.kernel_arrays(), len(ids), ring.columns
    spans, sums, action, terminal, pairs, _, returns = room = window_room(stored, size, horizons)
    if not sum_windows(stored, *room, ids, ring.first, ring.end, n_step, gamma):
        raise InputError(f"a sampler's draw must return ids from {ring.first} to {ring.end - 1}")
    if len(stored[-1]):
        pairs = pairs.reshape(2, size, *ring.shape or ())
    else:
        pairs = ring.storage.get(spans[0], spans[1])
    rows = {
        "obs": pairs[0],
        "action": action.reshape(size, *columns["action"].shape[1:]),
        "reward": returns if horizons else sums[0],
        "next_obs": pairs[1],
        "discount": sums[1],
        "terminal": terminal,
        "steps": spans[2],
    }
    for name, column in columns.items():
        if name not in USUAL and name != "previous":
            rows[name] = column.take(spans[+COLUMNS[name].from_last], 0)
            if COLUMNS[name].summed:
                _add_later_steps(rows[name], column, columns["next"], spans, gamma)
    if "opponent_next" in rows:
        rows["opponent_next"] = sums[2] < 0
    return rows


def _add_later_steps(
    total: np.ndarray, column: np.ndarray, next: np.ndarray, spans: np.ndarray, gamma: float
) -> None:
    slots, _, steps = spans
    for age in range(1, steps.max(initial=0)):
        slots = np.where(within := age < steps, next[slots], slots)
        total[within] += gamma**age * column[slots[within]]


def lambda_returns(
    ring: Ring, target: np.ndarray, reward: np.ndarray, discount: np.ndarray, q_lambda: float
) -> np.ndarray:
    """G = (1 - λ) * target + λ * (reward + discount * G of the next step), for all steps by id."""
    next = ring.columns["next"][np.arange(ring.first, ring.end) % ring.capacity]
    following = np.where(next < 0, -1, (next - ring.first) % ring.capacity)
    return blend_returns(target, reward, discount, following, q_lambda)


class Sequences(NamedTuple):
    """B sequences of T steps. Rows go by time, and then by sequence."""

    # T * B n-step transitions, and these:
    #   obs        has n * B more rows, so that it holds each `next_obs` too
    #   next_rows  the row of `obs` that each `next_obs` is
    #   state      [B, ...], as it was stored at the start of the burn-in
    #   burn_in    the observations before the sequences
    #   begun      [burn-in, B, 1], false before the episode's first stored step
    #   turns      [burn-in + T + n, B, 1], in a game: true if the other player moves next
    rows: Rows
    real: np.ndarray  # [T, B], false beyond the episode
    slots: np.ndarray  # [burn-in + T + n, B]; beyond an episode's ends, its first or last repeats


def sequence_window(
    ring: Ring,
    ids: np.ndarray,
    offsets: np.ndarray,
    length: int,
    burn_in: int,
    n_step: int,
    gamma: float,
) -> Sequences:
    """Each starts its offset before a drawn step, or else where the episode does."""
    size, columns = len(ids), ring.columns
    slots = np.empty((burn_in + length + n_step, size), np.int64)
    links, drawn = (columns["next"], columns["previous"]), ids % ring.capacity
    follow_links(*links, ring.first, len(ring.ids), drawn, offsets, burn_in, slots)
    moves = slots[1:] != slots[:-1]
    inside = np.arange(length + n_step)[:, None] <= moves[burn_in:].sum(0)

    steps, count = (
        n_step_window(ring, ring.ids_at(slots[burn_in:].ravel()), n_step, gamma),
        length * size,
    )
    steps["obs"][~inside.ravel()] = steps["next_obs"][~inside.ravel()]
    rows = {name: column if name == "obs" else column[:count] for name, column in steps.items()}
    rows["next_rows"] = np.arange(count) + rows["steps"] * size
    rows["state"] = columns["state"][slots[0]]
    if burn_in:
        before = slots[:burn_in].ravel()
        rows["burn_in"], rows["begun"] = (
            ring.storage.get(before, before)[0],
            moves[:burn_in, :, None],
        )
    if "opponent_next" in columns:
        rows["turns"] = columns["opponent_next"][slots][:, :, None]
        rows["turns"][:burn_in] &= moves[:burn_in, :, None]
    return Sequences(rows, inside[:length], slots)
