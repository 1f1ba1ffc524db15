"""Whole numbers that a trace knows, as those of `paddle.shape`, for Python to use."""

import numpy as np

from parl_dqn.compiler.graph import FUNCTIONS, Node
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.memory import Constant, Within, constant
from parl_dqn.compiler.ops.shapes import Reshape, Slice
from parl_dqn.compiler.ops.ties import TIES

_ARITHMETIC = {e.add: np.add, e.subtract: np.subtract, e.multiply: np.multiply}

FUNCTIONS.update(
    shape=lambda input: constant(input.shape, TIES.shape_dtype),
    numel=lambda x: constant(x.size, "int64"),
)


def known_value(node: Node) -> np.ndarray | None:
    op = node.op
    if not node.dtype.startswith("int"):
        return None
    if isinstance(op, Constant):
        return np.frombuffer(op.data, np.float32).reshape(node.shape).astype(node.dtype)
    if not (isinstance(op, Reshape | Slice | Within | e.Same) or op in _ARITHMETIC):
        return None
    values = [value for arg in node.args if (value := known_value(arg)) is not None]
    if len(values) < len(node.args):
        return None
    if isinstance(op, e.Elementwise):
        return np.asarray(_ARITHMETIC[op](*values))
    return values[0][np.ix_(*op.ranges)] if isinstance(op, Slice) else values[0].reshape(node.shape)
