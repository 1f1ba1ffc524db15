"""Sorting and running sums. Each looks at all pairs of elements, which suits a short axis."""

import math
import operator
from typing import Any

import numpy as np

from parl_dqn.compiler.graph import Invalid, Node, Unsupported, stands_for
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.arithmetic import cast, detach
from parl_dqn.compiler.ops.indexing import AddAlong, TakeAlong
from parl_dqn.compiler.ops.memory import After, Within, constant, exact
from parl_dqn.compiler.ops.products import matmul
from parl_dqn.compiler.ops.reductions import total
from parl_dqn.compiler.ops.shapes import along, axis_of, expand, flatten, swapped, unsqueeze

_LONGEST = 512


def _axis_last(x: Node, axis: int) -> Node:
    if x.shape[axis_of(axis, x.ndim)] > _LONGEST:
        raise Unsupported(f"its axis is longer than {_LONGEST}")
    if x.dtype not in ("float32", "int32", "int64"):
        raise Unsupported(f"it is given {x.dtype}")
    return swapped(x, axis, -1)


@stands_for("topk")
def topk(x: Node, k: int, axis: Any = None, largest: bool = True, sorted: bool = True) -> Any:
    """Paddle orders equal values in no set way, so a use of their indices fails the run."""
    axis, k = -1 if axis is None else axis, operator.index(k)
    x = _axis_last(x, axis)
    if not (sorted and 0 < k <= (size := x.shape[-1])):
        raise Unsupported("it is not sorted, or k is out of range")
    keys = Within(-math.inf, math.inf)(-detach(x) if largest else detach(x))
    own, other = unsqueeze(keys, -1), unsqueeze(keys, -2)
    ahead = e.where(e.equal(other, own), constant(np.tri(size, k=-1)), e.less(other, own))
    ranks = e.Same()(total(ahead, -1), dtype="int64")
    places = expand(constant(np.arange(size), "int64"), x.shape)
    order = along(AddAlong(x.ndim - 1, x.shape)(places, ranks), x.ndim - 1, slice(k))
    values = TakeAlong(x.ndim - 1)(x, order)
    equals = total(e.equal(unsqueeze(detach(values), -1), unsqueeze(detach(x), -2)), -1)
    return [swapped(values, axis, -1), swapped(After()(order, Within(1, 1)(equals)), axis, -1)]


@stands_for("sort")
def sort(x: Node, axis: int = -1, descending: bool = False) -> Node:
    return topk(x, x.shape[axis], axis, descending)[0]


@stands_for("argsort")
def argsort(x: Node, axis: int = -1, descending: bool = False) -> Node:
    return topk(x, x.shape[axis], axis, descending)[1]


@stands_for("cumsum")
def cumsum(x: Node, axis: Any = None, dtype: Any = None) -> Node:
    if dtype not in (None, x.dtype) or x.dtype == "int32":  # which some releases widen
        raise Unsupported("it changes the dtype")
    if x.ndim == 0:
        raise Invalid("it is given one number")
    x, axis = (flatten(x), 0) if axis is None else (x, axis)
    rows = Within()(cast(_axis_last(x, axis), "float32"))  # 0 * inf would spoil earlier sums
    sums = swapped(matmul(rows, constant(np.tri(x.shape[axis]).T)), axis, -1)
    return sums if x.dtype == "float32" else exact(e.Same()(sums, dtype=x.dtype))
