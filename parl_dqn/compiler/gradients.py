"""Reverse-mode differentiation of a graph."""

import operator
from collections.abc import Sequence
from functools import reduce

from parl_dqn.compiler.graph import Node, needed_for
from parl_dqn.compiler.ops.elementwise import Leaf
from parl_dqn.compiler.ops.reductions import summed_to
from parl_dqn.compiler.ops.shapes import Pad, tiled


def differentiate(result: Node, seed: Node, weights: Sequence[Node]) -> list[Node | None]:
    """The gradient by each weight, given `seed` by `result`. None where there is none."""
    parts = {result: [seed]}
    for node in reversed(needed_for([result])):
        if node not in parts or not node.args:
            continue
        for arg, gradient in zip(node.args, node.op.gradient(node, _total(parts[node]))):
            if arg.learns and gradient is not None:
                parts.setdefault(arg, []).append(summed_to(gradient, arg.shape))
    return [_total(parts[weight]) if weight in parts else None for weight in weights]


def on_the_way_back(result: Node) -> set[Node]:
    """The nodes between it and the weights."""
    found, waiting = set(), [result]
    while waiting:
        node = waiting.pop()
        if node.learns and node.args and not isinstance(node.op, Leaf) and node not in found:
            found.add(node)
            waiting += node.args
    return found


def _total(parts: list[Node]) -> Node:
    """The gradients of slices that tile a tensor are joined, not each padded to its whole size."""
    slices = [part for part in parts if isinstance(part.op, Pad) and part.op.value == 0]
    if len(slices) > 1 and (joined := tiled(slices)) is not None:
        parts = [joined, *(part for part in parts if not any(part is s for s in slices))]
    return reduce(operator.add, parts)
