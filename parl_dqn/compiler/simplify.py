"""Rewriting a finished graph so that it does less. `REWRITES` has every rule."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from parl_dqn.compiler.graph import Node, needed_for
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.convolution import ImageGradient
from parl_dqn.compiler.ops.memory import constant
from parl_dqn.compiler.ops.products import Contract, Linear
from parl_dqn.compiler.ops.shapes import Broadcast, Reshape, Slice, expand
from parl_dqn.compiler.ops.winograd import tiled_convolution

# It gets a node, and whether that is the only use of its first argument. None leaves it alone.
Rewrite = Callable[[Node, bool], Node | None]


def without_aliases(node: Node, is_only_use: bool) -> Node | None:
    return node.args[0] if isinstance(node.op, e.Same) else None


def gradient_without_padding(node: Node, is_only_use: bool) -> Node | None:
    if isinstance(node.op, Slice) and isinstance(source := node.args[0].op, ImageGradient):
        g, weight = node.args[0].args
        return source.inside(g, weight, node.op.ranges)
    return None


def product_of_zeros(node: Node, is_only_use: bool) -> Node | None:
    """As of a recurrent layer's first state."""
    if isinstance(node.op, Contract) and len(node.args) == 2 and any(map(_is_zeros, node.args)):
        return expand(constant(0.0), node.shape)
    return None


def _is_zeros(node: Node) -> bool:
    while isinstance(node.op, Reshape | Slice | Broadcast):
        node = node.args[0]
    return node.op == constant(0.0).op


def bias_in_product(node: Node, is_only_use: bool) -> Node | None:
    if node.op != e.add or not (op := _plain_product(node, is_only_use)):
        return None
    product, bias = node.args
    return op(*product.args, bias) if len(product.args) == 2 and op.is_bias(product, bias) else None


def relu_in_product(node: Node, is_only_use: bool) -> Node | None:
    op = _plain_product(node, is_only_use) if node.op == e.relu else None
    return replace(op, relu=True)(*node.args[0].args) if op else None


def _plain_product(node: Node, is_only_use: bool) -> Linear | None:
    op, fits = node.args[0].op, is_only_use and node.args[0].shape == node.shape
    return op if isinstance(op, Linear) and not op.relu and fits else None


# Each row is one pass over the graph.
REWRITES: tuple[tuple[Rewrite, ...], ...] = (
    (without_aliases, gradient_without_padding, product_of_zeros),
    (bias_in_product, relu_in_product),
    (tiled_convolution,),
)


def simplified(roots: Sequence[Node]) -> list[Node]:
    """The same values. Equal ops on the same arguments also become one node."""
    for rewrites in REWRITES:
        roots = _rewritten(roots, rewrites)
    return list(roots)


def _rewritten(roots: Sequence[Node], rewrites: Sequence[Rewrite]) -> list[Node]:
    nodes, new, seen = needed_for(roots), dict[Node, Node](), dict[object, Node]()
    uses = Counter(arg for node in nodes for arg in node.args)
    for old in nodes:
        node = Node(old.op, [new[arg] for arg in old.args], old.shape, old.dtype)
        for rewrite in rewrites if old.args else ():
            if (better := rewrite(node, uses[old.args[0]] == 1)) is not None:
                node = better
                break
        new[old] = seen.setdefault((node.op, *(arg.serial for arg in node.args)), node)
    return [new[root] for root in roots]
