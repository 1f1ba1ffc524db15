"""Rewriting a finished graph so that it does less."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from parl_dqn.compiler.graph import Node, needed_for
from parl_dqn.compiler.ops.elementwise import Elementwise, Same
from parl_dqn.compiler.ops.images import ImageGradient
from parl_dqn.compiler.ops.products import Linear
from parl_dqn.compiler.ops.shapes import Slice


def simplified(roots: Sequence[Node]) -> list[Node]:
    """The same values, with each computed once, and a bias and a ReLU inside their product."""
    seen: dict[object, Node] = {}

    def shared(_: Node, new: Node) -> Node:
        if isinstance(new.op, Same):
            return new.args[0]
        if isinstance(new.op, Slice) and isinstance(source := new.args[0].op, ImageGradient):
            g, weight = new.args[0].args
            inside = source.inside(g, weight, new.op.ranges)
            new = new if inside is None else inside
        return seen.setdefault((new.op, *(arg.serial for arg in new.args)), new)

    roots = _rewritten(roots, shared)
    uses = Counter(arg for node in needed_for(roots) for arg in node.args)

    def absorbed(old: Node, new: Node) -> Node:
        if not isinstance(new.op, Elementwise) or uses[old.args[0]] > 1:
            return new
        product, op = new.args[0], new.args[0].op
        if not isinstance(op, Linear) or op.relu or product.shape != new.shape:
            return new
        if new.op.name == "relu":
            return replace(op, relu=True)(*product.args)
        if new.op.name == "add" and len(product.args) == 2 and op.is_bias(product, new.args[1]):
            return op(*product.args, new.args[1])
        return new

    return _rewritten(roots, absorbed)


def _rewritten(roots: Sequence[Node], rule: Callable[[Node, Node], Node]) -> list[Node]:
    """`rule` gets each node, and its copy on the rewritten arguments."""
    new: dict[Node, Node] = {}
    for node in needed_for(roots):
        args = [new[arg] for arg in node.args]
        new[node] = rule(node, Node(node.op, args, node.shape, node.dtype))
    return [new[root] for root in roots]
