"""Gradients through a compiled result, for the rare caller who asks for them.

The gradient's graph is run in Paddle's own ops, so that it can be differentiated in its turn.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import paddle

from parl_dqn.compiler.gradients import differentiate
from parl_dqn.compiler.graph import Node, needed_for
from parl_dqn.compiler.ops.elementwise import FORMULAS, Elementwise, Same, common_shape
from parl_dqn.compiler.ops.memory import Constant, Input, Stored
from parl_dqn.compiler.ops.products import Contract
from parl_dqn.compiler.ops.reductions import Reduction
from parl_dqn.compiler.ops.shapes import Broadcast, Reshape, Transpose
from parl_dqn.core.tensors import as_tensor


class _Math:
    """The `m` of a formula."""

    def __getattr__(self, name: str) -> Any:
        return getattr(paddle, name)

    def where(self, condition: Any, *choices: Any) -> paddle.Tensor:
        zero = paddle.zeros(condition.shape)
        return paddle.where(condition, *(zero + c for c in choices))


def _formula(op: Elementwise, *operands: paddle.Tensor) -> paddle.Tensor:
    zero = paddle.zeros(common_shape(*(tuple(x.shape) for x in operands)))
    return FORMULAS[op.name](_Math(), *(x + zero for x in operands))


def _product(op: Contract, a: paddle.Tensor, b: paddle.Tensor) -> paddle.Tensor:
    if op.out[0] in op.right:
        op, a, b = Contract(op.right, op.left, op.out), b, a
    return paddle.matmul(a, b, op.left[0] != op.out[0], op.right[1] != op.out[1])


_IN_PADDLE: dict[type, Callable[..., paddle.Tensor]] = {
    Constant: lambda op: as_tensor(np.frombuffer(op.data, np.float32).reshape(op.dimensions)),
    Elementwise: _formula,
    Same: lambda op, x: x.detach(),
    Reshape: lambda op, x: x.reshape(op.to),
    Transpose: lambda op, x: x.transpose(op.order),
    Broadcast: lambda op, x: x + paddle.zeros(op.to),
    Reduction: lambda op, x: x.sum(op.axes, keepdim=True),
    Contract: _product,
}


def has_paddle_form(result: Node) -> bool:
    """Whether the graph is of a plain kind: matrices, sums and element-wise ops."""
    return all(
        type(node.op) in (*_IN_PADDLE, Input, Stored)
        and getattr(node.op, "kind", "sum") == "sum"
        and not (isinstance(node.op, Contract) and node.ndim != 2)
        for node in needed_for([result])
    )


def differentiable(
    value: np.ndarray, result: Node, leaves: dict[Node, Any], weights: Sequence[Node], used: Any
) -> paddle.Tensor:
    """`value` as a tensor that gradients flow back from. They set `used`.

    `leaves` has a tensor or an array for each Stored and Input node.
    """
    backward = partial(_gradients, result, leaves, weights, used)
    return _Attached.apply(value, backward, *[leaves[weight] for weight in weights])


def _gradients(
    result: Node, leaves: dict[Node, Any], weights: Sequence[Node], used: Any, g: paddle.Tensor
) -> tuple[paddle.Tensor, ...]:
    used.set()
    seed = Node(Input(-1), (), result.shape, "float32")
    roots: Any = differentiate(result, seed, weights)
    values = {**leaves, seed: g}
    for node in needed_for(roots):
        if node not in values:
            values[node] = _IN_PADDLE[type(node.op)](node.op, *(values[arg] for arg in node.args))
        elif isinstance(values[node], np.ndarray):
            values[node] = as_tensor(values[node].astype(np.float32))
    return tuple(values[root] for root in roots)


class _Attached(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, value: np.ndarray, backward: Any, *weights: Any) -> paddle.Tensor:
        ctx.gradients = backward
        return as_tensor(value)

    @staticmethod
    def backward(ctx: Any, g: paddle.Tensor) -> Any:
        return ctx.gradients(g)
