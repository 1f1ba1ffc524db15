"""The seven kinds of step that every op is lowered to. An executor has to run only these."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from parl_dqn.compiler.views import Buffer, Shape, View

LANES = 16  # floats in an executor's vector
TILE = 6  # pixels along each side of one of Winograd's
Code = tuple[tuple[str, tuple[int, ...]], ...]


class Map(NamedTuple):
    """Element-wise formulas on views of one shape.

    Values are numbered: first the inputs, then each line of `code`, which is a formula's name and
    its operands. Output i gets value `results[i]`, as if after every input had been read. The last
    `sums` outputs are added to. They are broadcast along some axes, but never along the first.
    Along the last, every view then has a stride of 0 or 1.
    """

    inputs: tuple[View, ...]
    code: Code
    outputs: tuple[View, ...]
    results: tuple[int, ...]
    cautious: bool = False  # whether it is skipped once a check has failed
    sums: int = 0


class Product(NamedTuple):
    """c[batch, rows, columns] = relu?(a[batch, rows, inner] @ b[batch, inner, columns] + bias).

    Each of those names stands for any number of axes, so that transposes and the patches of a
    convolution are only views. With `overlaps`, elements of `c` may coincide within one index of
    its first axis: they are summed, and the rest of its buffer is zero.
    """

    a: View
    b: View
    c: View
    batch_axes: int
    row_axes: int
    bias: View | None = None
    relu: bool = False
    overlaps: bool = False

    def groups(self) -> tuple[slice, slice, slice, slice, slice, slice]:
        """Which axes are the rows and the columns of a, of b and of c."""
        batch, split = self.batch_axes, self.batch_axes + self.row_axes
        inner = batch + len(self.a.shape) - split
        rows, after_rows = slice(batch, split), slice(split, None)
        return rows, after_rows, slice(batch, inner), slice(inner, None), rows, after_rows

    def sizes(self) -> tuple[int, int, int, int]:
        """The count of batches, rows, inner terms and columns."""
        rows, inner, _, columns, *_ = self.groups()
        a, b = self.a.shape, self.b.shape
        batches, height, depth, width = a[: self.batch_axes], a[rows], a[inner], b[columns]
        return math.prod(batches), math.prod(height), math.prod(depth), math.prod(width)


class Tiles(NamedTuple):
    """y = relu?(x convolved with the transformed `filters`, plus `bias`): see ops/winograd.py.

    Images are [N, H, W, C], and `x` is zero outside. With `backward`, `y` is a gradient, and
    `filters` gets parts of theirs along a first axis, which are still to be summed.
    """

    x: View
    y: View
    filters: View
    kernel: int
    corner: tuple[int, ...]
    bias: View | None = None
    relu: bool = False
    backward: bool = False


class Reduce(NamedTuple):
    """out[i] = the "sum", "squares", "max" or first "argmax" of x[i, ...]."""

    kind: str
    x: View
    out: View


class Gather(NamedTuple):
    """out[i] = x[i, position[i]], with the last axes of x as one. A bad position fails a check."""

    x: View
    position: View
    out: View


class Scatter(NamedTuple):
    """out[i, position[i]] += values[i]: Gather backward."""

    values: View
    position: View
    out: View


class Check(NamedTuple):
    """Fails unless every element is from `low` to `high`."""

    x: View
    low: float
    high: float


Step = Map | Product | Tiles | Reduce | Gather | Scatter | Check


def touched(step: Step) -> tuple[list[View], list[View]]:
    """What a step reads, and what it writes."""
    if isinstance(step, Map):
        return list(step.inputs), list(step.outputs)
    if isinstance(step, Product):
        return [step.a, step.b, *([step.bias] if step.bias else [])], [step.c]
    if isinstance(step, Tiles) and not step.backward:
        return [step.x, step.filters, *([step.bias] if step.bias else [])], [step.y]
    views = [field for field in step if isinstance(field, View)]
    return (views, []) if isinstance(step, Check) else (views[:-1], views[-1:])


@dataclass
class Program:
    """Steps in parts. A later part may be run again and again after the ones before it."""

    parts: list[list[Step]]
    inputs: list[View | None]  # None where an input turned out not to matter
    outputs: list[View]


class Builder:
    """What an op lowers itself with."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.holders: dict[Any, Any] = {}  # for a node, one that pads it or joins it to others
        self.homes: dict[Any, View] = {}  # where those lie, once an argument has been put there

    def add(self, step: Step) -> None:
        self.steps.append(step)

    def new(self, shape: Shape, order: Iterable[int] | None = None) -> View:
        return View.dense(Buffer(math.prod(shape)), shape, order)

    def result(self, node: Any, order: Iterable[int]) -> View:
        """Room for a node: if it has a holder, its place in that, which saves a copy."""
        if (holder := self.holders.get(node)) is None:
            return self.new(node.shape, order)
        if holder not in self.homes:
            is_alike = holder.ndim == node.ndim
            self.homes[holder] = self.result(holder, order if is_alike else range(holder.ndim))
        return holder.op.place_of(node, holder, self.homes[holder])

    def result_in_runs(self, node: Any, order: Sequence[int], axis: int) -> View:
        """`result` for a step that writes whole vectors along `axis`, the fastest in `order`."""
        place = self.result(node, order)
        fits = place.strides[axis] == 1 or node.shape[axis] == 1
        return place if fits else self.new(node.shape, order)

    def copy(self, source: View, out: View) -> View:
        self.add(Map((source.broadcast(out.shape),), (), (out,), (0,)))
        return out

    def move(self, source: View, out: View) -> None:
        """`copy`, unless it lies there already."""
        if source.broadcast(out.shape) != out.broadcast(out.shape):
            self.copy(source, out)

    def fill(self, out: View, value: float) -> View:
        return self.copy(View.dense(Buffer(1, np.full(1, value, np.float32)), ()), out)

    def dense(self, view: View) -> View:
        return view if view.is_dense() else self.copy(view, self.new(view.shape))
