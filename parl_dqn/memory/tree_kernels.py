"""The sum tree's loops.

A node has eight children, so a million leaves are seven levels deep and siblings share cache
lines. Rows of `nodes` hold a subtree's sum, smallest non-zero leaf and largest leaf; level k above
the leaves starts at row `starts[k]`, and the last level is the root.
"""

import numpy as np

from parl_dqn._common.jit import helper, kernel

_FANOUT_BITS = 3
FANOUT = 1 << _FANOUT_BITS
SUM, MIN, MAX = range(3)


@helper(inline="always")
def _sum_up(
    leaves: np.ndarray, nodes: np.ndarray, starts: np.ndarray, level: int, node: int
) -> None:
    # A node is summed afresh; adding differences would let rounding errors pile up.
    total, low, high = 0.0, np.inf, 0.0
    for offset in range(FANOUT):
        child = np.uint64(FANOUT * node + offset)  # unsigned, which spares a test for negatives
        if level == 0:
            size = least = most = leaves[child]
        else:
            row = np.uint64(starts[level - 1]) + child
            size, least, most = nodes[row, SUM], nodes[row, MIN], nodes[row, MAX]
        total += size
        low, high = min(low, least if least > 0 else np.inf), max(high, most)
    row = np.uint64(starts[level] + node)
    nodes[row, SUM], nodes[row, MIN], nodes[row, MAX] = total, low, high


# A batch moves through the tree level by level, so that its cache misses overlap.


@kernel
def write(
    leaves: np.ndarray, nodes: np.ndarray, starts: np.ndarray, slots: np.ndarray, to: np.ndarray
) -> None:
    for i in range(len(slots)):
        leaves[slots[i]] = to[i]
    for level in range(len(starts)):
        previous = -1
        for slot in slots:
            node = slot >> (_FANOUT_BITS * (level + 1))
            if node != previous:
                _sum_up(leaves, nodes, starts, level, node)
            previous = node


@kernel
def write_largest(
    leaves: np.ndarray, nodes: np.ndarray, starts: np.ndarray, start: int, stop: int
) -> None:
    largest = nodes[starts[-1], MAX]
    leaves[start:stop] = largest if largest > 0 else 1.0
    for level in range(len(starts)):
        shift = _FANOUT_BITS * (level + 1)
        for node in range(start >> shift, ((stop - 1) >> shift) + 1):
            _sum_up(leaves, nodes, starts, level, node)


@kernel
def find(
    leaves: np.ndarray, nodes: np.ndarray, starts: np.ndarray, masses: np.ndarray, out: np.ndarray
) -> None:
    remaining = masses.copy()
    for i in range(len(out)):
        out[i] = 0
    for level in range(len(starts) - 1, -1, -1):
        for i in range(len(out)):
            first = chosen = FANOUT * out[i]
            rest, kept, searching = remaining[i], remaining[i], True
            for offset in range(FANOUT):  # no early exit, whose branch would be unpredictable
                child = np.uint64(first + offset)
                row = np.uint64(starts[level - 1]) + child
                size = leaves[child] if level == 0 else nodes[row, SUM]
                # Never an empty child: a mass at or past the end stays with the last filled one.
                take = searching & (size > 0)
                chosen, kept = first + offset if take else chosen, rest if take else kept
                searching &= (size <= 0) | (rest >= size)
                rest -= size
            out[i], remaining[i] = chosen, kept


@kernel
def draw_stratified(
    leaves: np.ndarray,
    nodes: np.ndarray,
    starts: np.ndarray,
    uniform: np.ndarray,
    beta: float,
    slots: np.ndarray,
    weights: np.ndarray,
) -> None:
    """`uniform` is used up: it is turned into the masses."""
    total, smallest = nodes[starts[-1], SUM], nodes[starts[-1], MIN]
    for i in range(len(uniform)):
        uniform[i] = (i + uniform[i]) * total / len(uniform)
    find(leaves, nodes, starts, uniform, slots)
    for i in range(len(uniform)):
        weights[i] = (leaves[slots[i]] / smallest) ** -beta
