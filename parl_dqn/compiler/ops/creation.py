"""Tensors made from numbers."""

import operator
from typing import Any

import numpy as np

from parl_dqn.compiler.graph import FUNCTIONS, Node, Unsupported, stands_for
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.arithmetic import cast, detach
from parl_dqn.compiler.ops.memory import constant
from parl_dqn.compiler.ops.shapes import along, expand, reshape, whole

_DTYPES = {"b": "bool", "i": "int64", "f": "float32"}


@stands_for("to_tensor")
def to_tensor(data: Any, dtype: Any = None, place: None = None, stop_gradient: bool = True) -> Node:
    if place is not None or not stop_gradient:
        raise Unsupported("it makes a tensor with a place or a gradient of its own")
    if isinstance(data, Node):
        return cast(detach(data), dtype or data.dtype.replace("number", "float32"))
    array = np.asarray(data)
    own = array.dtype.name if isinstance(data, np.generic) else _DTYPES[array.dtype.kind]
    return _made(array, dtype or own)


@stands_for("full")
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Node:
    if isinstance(fill_value, Node) and (dtype or fill_value.dtype in ("float32", "number")):
        return expand(reshape(cast(detach(fill_value), dtype or "float32"), []), whole(shape))
    if dtype is None and not isinstance(fill_value, float):
        raise Unsupported("its dtype depends on Paddle's release")
    return expand(_made(fill_value, dtype or "float32"), whole(shape))


@stands_for("full_like")
def full_like(x: Node, fill_value: Any, dtype: Any = None) -> Node:
    return full(x.shape, fill_value, dtype or x.dtype)


FUNCTIONS.update(
    zeros=lambda shape, dtype=None: full(shape, 0.0, dtype),
    ones=lambda shape, dtype=None: full(shape, 1.0, dtype),
    zeros_like=lambda x, dtype=None: full_like(x, 0.0, dtype),
    ones_like=lambda x, dtype=None: full_like(x, 1.0, dtype),
)


@stands_for("arange")
def arange(start: Any = 0, end: Any = None, step: Any = 1, dtype: Any = None) -> Node:
    start, end = (0, start) if end is None else (start, end)
    if any(isinstance(value, float) for value in (start, end, step)):
        if dtype not in (None, "float32"):
            raise Unsupported(f"it makes {dtype} of fractions")
        return _made(np.arange(start, end, step), "float32")
    return _made(np.arange(*whole([start, end, step])), dtype or "int64")


@stands_for("linspace")
def linspace(start: Any, stop: Any, num: int, dtype: Any = None) -> Node:
    share = _made(np.linspace(0, 1, operator.index(num)), "float32")
    if dtype not in (None, "float32"):
        raise Unsupported(f"it makes {dtype}")
    return (1 - share) * start + share * stop


@stands_for("eye")
def eye(num_rows: int, num_columns: int | None = None, dtype: Any = None) -> Node:
    return _made(np.eye(num_rows, num_columns), dtype or "float32")


@stands_for("tril")
def tril(x: Node, diagonal: int = 0) -> Node:
    return e.where(constant(np.tri(x.shape[-2], x.shape[-1], diagonal)), x, 0, dtype=x.dtype)


@stands_for("triu")
def triu(x: Node, diagonal: int = 0) -> Node:
    return e.where(constant(np.tri(x.shape[-2], x.shape[-1], diagonal - 1)), 0, x, dtype=x.dtype)


@stands_for("diag")
def diag(x: Node) -> Node:
    if x.ndim == 1:
        return e.where(constant(np.eye(x.size)), x, 0, dtype=x.dtype)
    rows, columns = x.shape
    return along(reshape(x, [-1]), 0, slice(0, min(rows, columns) * (columns + 1), columns + 1))


def _made(value: Any, dtype: str) -> Node:
    if dtype not in ("float32", "float64", "int32", "int64", "bool"):
        raise Unsupported(f"it makes {dtype}")
    return constant(value, dtype)
