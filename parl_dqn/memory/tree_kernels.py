"""The sum tree's loops.

A node has eight children, so a million leaves are seven levels deep and siblings share cache
lines. Rows of `nodes` hold a subtree's sum, smallest non-zero leaf and largest leaf; level k above
the leaves starts at row `starts[k]`, and the last level is the root.
"""

import numpy as np

from parl_dqn._common.jit import helper, kernel

FANOUT = 8
SUM, MIN, MAX = range(3)


@helper(inline="always")
def _write(leaves: np.ndarray, nodes: np.ndarray, starts: np.ndarray, slot: int, to: float) -> None:
    # Parents are summed afresh; adding differences would let rounding errors pile up.
    leaves[slot] = to
    for level in range(len(starts)):
        slot //= FANOUT
        total, low, high = 0.0, np.inf, 0.0
        for child in range(FANOUT * slot, FANOUT * (slot + 1)):
            if level == 0:
                size = least = most = leaves[child]
            else:
                row = starts[level - 1] + child
                size, least, most = nodes[row, SUM], nodes[row, MIN], nodes[row, MAX]
            total += size
            low = least if 0 < least < low else low
            high = most if most > high else high
        row = starts[level] + slot
        nodes[row, SUM], nodes[row, MIN], nodes[row, MAX] = total, low, high


@helper(inline="always")
def _find(leaves: np.ndarray, nodes: np.ndarray, starts: np.ndarray, mass: float) -> int:
    slot = 0
    for level in range(len(starts) - 1, -1, -1):
        first = slot = FANOUT * slot
        rest = mass
        for child in range(first, first + FANOUT):
            size = leaves[child] if level == 0 else nodes[starts[level - 1] + child, SUM]
            if size > 0:  # so a mass at or past the end stops at the last leaf that is filled
                slot, mass = child, rest
                if rest < size:
                    break
                rest -= size
    return slot


@kernel
def write(
    leaves: np.ndarray, nodes: np.ndarray, starts: np.ndarray, slots: np.ndarray, to: np.ndarray
) -> None:
    for i in range(len(slots)):
        _write(leaves, nodes, starts, slots[i], to[i])


@kernel
def write_largest(leaves: np.ndarray, nodes: np.ndarray, starts: np.ndarray, slot: int) -> None:
    largest = nodes[starts[-1], MAX]
    _write(leaves, nodes, starts, slot, largest if largest > 0 else 1.0)


@kernel
def find(
    leaves: np.ndarray, nodes: np.ndarray, starts: np.ndarray, masses: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(masses)):
        out[i] = _find(leaves, nodes, starts, masses[i])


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
    total, smallest = nodes[starts[-1], SUM], nodes[starts[-1], MIN]
    for i in range(len(uniform)):
        slots[i] = _find(leaves, nodes, starts, (i + uniform[i]) * total / len(uniform))
        weights[i] = (leaves[slots[i]] / smallest) ** -beta
