"""Reading and adding at positions that a tensor gives."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_dqn.compiler.graph import Invalid, Node, Op, Unsupported, stands_for
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.arithmetic import cast, real
from parl_dqn.compiler.ops.memory import Within, constant
from parl_dqn.compiler.ops.shapes import (
    along,
    axis_of,
    expand,
    reshape,
    resized,
    squeeze,
    unbind,
    unsqueeze,
)
from parl_dqn.compiler.steps import Builder, Gather, Scatter
from parl_dqn.compiler.views import Shape, View

SELECTS = "a mask selects elements, so the shape depends on the data"


@dataclass(frozen=True)
class TakeAlong(Op):
    """x[..., index[...], ...] on one axis. On the others, x and index broadcast."""

    axis: int

    def shape(self, x: Node, index: Node) -> Shape:
        if x.ndim != index.ndim or not index.dtype.startswith("int"):
            raise Invalid("its index has the wrong dtype or number of axes")
        if x.dtype == "uint8":
            raise Unsupported("it gathers from uint8")
        return e.common_shape(resized(x.shape, self.axis, 1), index.shape)

    def gradient(self, node: Node, g: Node) -> list[Node]:
        x, index = node.args
        return [AddAlong(self.axis, x.shape)(g, index)]

    def lower(self, to: Builder, node: Node, x: View, index: View) -> View:
        out = to.new(node.shape)
        to.add(Gather(_choices(x, self.axis, node.shape), index.broadcast(node.shape), out))
        return out


@dataclass(frozen=True)
class AddAlong(Op):
    """TakeAlong backward: the values, summed onto zeros of shape `to`."""

    axis: int
    to: Shape

    def shape(self, values: Node, index: Node) -> Shape:
        return self.to

    def gradient(self, node: Node, g: Node) -> list[Node]:
        values, index = node.args
        return [TakeAlong(self.axis)(g, expand(index, values.shape))]

    def lower(self, to: Builder, node: Node, values: View, index: View) -> View:
        out = to.fill(to.new(self.to), 0.0)
        choices = _choices(out, self.axis, values.shape)
        to.add(Scatter(values, index.broadcast(values.shape), choices))
        return out


def _choices(x: View, axis: int, shape: Shape) -> View:
    """[*shape, n]: for each element of a result, the n of `x` that it may be."""
    return x.with_axes([*x.part(axis, 0, 1).broadcast(shape).axes(), x.axes()[axis]])


def below(index: Node, count: int) -> Node:
    return Within(0, count - 1)(index)


@stands_for("take_along_axis")
def take_along_axis(arr: Node, indices: Node, axis: int, broadcast: bool = True) -> Node:
    axis = axis_of(axis, arr.ndim)
    if not broadcast and resized(indices.shape, axis, 1) != resized(arr.shape, axis, 1):
        raise Unsupported("it takes from a part of the tensor")
    return TakeAlong(axis)(arr, indices)


@stands_for("put_along_axis")
def put_along_axis(arr: Node, indices: Node, values: Node, axis: int, reduce: str) -> Node:
    axis = axis_of(axis, arr.ndim)
    whole_rows = resized(indices.shape, axis, 1) == resized(arr.shape, axis, 1)
    if reduce != "add" or values.shape != indices.shape or not whole_rows:
        raise Unsupported("it does not add one value for each index")
    return arr + AddAlong(axis, arr.shape)(real(values), indices)


@stands_for("index_sample")
def index_sample(x: Node, index: Node) -> Node:
    if x.ndim != 2 or x.shape[0] != index.shape[0]:
        raise Invalid(f"an index of shape {index.shape} does not fit {x.shape}")
    return TakeAlong(1)(x, index)


@stands_for("gather", "index_select")
def gather(x: Node, index: Node, axis: Any = None) -> Node:
    if index.ndim != 1:
        raise Unsupported("its index is not a vector")
    return _select(x, [index], axis_of(axis or 0, x.ndim))


@stands_for("gather_nd")
def gather_nd(x: Node, index: Node) -> Node:
    return _select(x, unbind(index, -1), 0)


@stands_for("nn.functional.embedding")
def embedding(x: Node, weight: Node, padding_idx: int | None = None) -> Node:
    rows = _select(weight, [x], 0)
    if padding_idx is None:
        return rows
    return e.where(unsqueeze(e.equal(x, axis_of(padding_idx, weight.shape[0])), -1), 0, rows)


@stands_for("nn.functional.one_hot")
def one_hot(x: Node, num_classes: int) -> Node:
    classes = constant(np.arange(operator.index(num_classes)), "int64")
    if not x.dtype.startswith("int") or x.ndim == 0:
        raise Invalid("it needs whole numbers")
    return e.Same()(e.equal(unsqueeze(below(x, num_classes), -1), classes))


def _select(x: Node, indices: list[Node], axis: int) -> Node:
    """x[:, ..., i, j, ...] for tensors i and j, from `axis` on."""
    before, after = x.shape[:axis], x.shape[axis + len(indices) :]
    flat = indices[0]
    for index, size in zip(indices[1:], x.shape[axis + 1 :]):
        flat = cast(flat, index.dtype) * size + below(index, size)
    column = reshape(flat, [1] * axis + [-1] + [1] * len(after))
    taken = TakeAlong(axis)(reshape(x, [*before, -1, *after]), column)
    return reshape(taken, [*before, *flat.shape, *after])


@stands_for("Tensor.__setitem__")
def with_items(x: Node, key: Any, value: Any) -> Node:
    """`x` after `x[key] = value`. A place that is named twice fails the run."""
    value = cast(value, x.dtype) if isinstance(value, Node) else constant(value, x.dtype)
    if isinstance(key, Node) and key.dtype == "bool" and value.size == 1:
        if key.shape != x.shape[: key.ndim]:
            raise Invalid("the mask does not fit")
        mask = reshape(key, key.shape + (1,) * (x.ndim - key.ndim))
        return e.where(mask, reshape(value, []), x, dtype=x.dtype)
    places = subscript(constant(np.arange(x.size).reshape(x.shape), "int64"), key)
    values, places = reshape(expand(value, places.shape), [-1]), reshape(places, [-1])
    spread = AddAlong(0, (x.size,))
    hits = reshape(Within(0, 1)(spread(expand(constant(1.0), places.shape), places)), x.shape)
    return e.where(hits, reshape(spread(values, places), x.shape), x, dtype=x.dtype)


def _by_tensors(x: Node, keys: list[Any]) -> Node:
    """As in NumPy, a whole number beside a tensor or a list counts as one of them."""
    if any(k is None for k in keys):
        raise Unsupported("it mixes tensors with None")
    axes, indices = [axis for axis, k in enumerate(keys) if not isinstance(k, slice)], []
    for axis, k in enumerate(keys):
        if isinstance(k, slice):
            x = along(x, axis, k)
        elif (k.dtype if isinstance(k, Node) else np.asarray(k).dtype) == "bool":
            raise Unsupported(SELECTS)
        else:
            indices.append(
                k if isinstance(k, Node) else constant(np.arange(x.shape[axis])[k], "int64")
            )
    if axes[-1] - axes[0] >= len(axes):
        raise Unsupported("it has a slice between two tensors")
    return _select(x, indices, axes[0])


@stands_for("Tensor.__getitem__")
def subscript(x: Node, key: Any) -> Node:
    keys = list(key) if isinstance(key, tuple) else [key]
    if ... in keys:
        at, named = keys.index(...), sum(k is not None for k in keys) - 1
        keys[at : at + 1] = [slice(None)] * (x.ndim - named)
    if any(isinstance(k, Node | list) for k in keys):
        return _by_tensors(x, keys)
    axis = 0
    for k in keys:
        if k is None:
            x = unsqueeze(x, axis)
        elif isinstance(k, slice):
            x = along(x, axis, k)
        elif isinstance(k, bool):
            raise Unsupported("its index is a bool")
        else:
            place = axis_of(k, x.shape[axis])
            x, axis = squeeze(along(x, axis, slice(place, place + 1)), axis), axis - 1
        axis += 1
    return x
