"""Reverse-mode differentiation of a graph."""

from collections.abc import Sequence

from parl_dqn.compiler.graph import Node, needed_for
from parl_dqn.compiler.ops.reductions import summed_to


def differentiate(result: Node, seed: Node, weights: Sequence[Node]) -> list[Node | None]:
    """The gradient by each weight, given `seed` by `result`. None where there is none."""
    found = {result: seed}
    for node in reversed(needed_for([result])):
        if node not in found or not node.args:
            continue
        for arg, gradient in zip(node.args, node.op.gradient(node, found[node])):
            if arg.learns and gradient is not None:
                gradient = summed_to(gradient, arg.shape)
                found[arg] = found[arg] + gradient if arg in found else gradient
    return [found.get(weight) for weight in weights]
