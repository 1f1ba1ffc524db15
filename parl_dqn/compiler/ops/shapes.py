"""Ops that only move elements. Most are views, and cost nothing."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, cast

from parl_dqn.compiler.graph import Invalid, Node, Op, Unsupported, stands_for
from parl_dqn.compiler.ops.elementwise import common_shape
from parl_dqn.compiler.steps import Builder
from parl_dqn.compiler.views import Shape, View


def whole(values: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, values if isinstance(values, Sequence) else [values]))


def axis_of(axis: Any, ndim: int) -> int:
    if not -ndim <= operator.index(axis) < ndim:
        raise Invalid(f"there is no axis {axis} among {ndim}")
    return operator.index(axis) % ndim


@dataclass(frozen=True)
class Reshape(Op):
    to: Shape

    def shape(self, x: Node) -> Shape:
        if math.prod(self.to) != x.size:
            raise Invalid(f"shape {x.shape} cannot become {self.to}")
        return self.to

    def gradient(self, node: Node, g: Node) -> list[Node]:
        return [Reshape(node.args[0].shape)(g)]

    def lower(self, to: Builder, node: Node, x: View) -> View:
        return x.reshape(self.to) or _reshaped(to.dense(x), self.to)

    def place_of(self, x: Node, node: Node, home: View) -> View:
        return _reshaped(home, x.shape)


def _reshaped(view: View, shape: Shape) -> View:
    return cast(View, view.reshape(shape))


@dataclass(frozen=True)
class Transpose(Op):
    order: tuple[int, ...]

    def shape(self, x: Node) -> Shape:
        if sorted(self.order) != list(range(x.ndim)):
            raise Invalid(f"{self.order} is not an order of {x.ndim} axes")
        return tuple(x.shape[axis] for axis in self.order)

    def gradient(self, node: Node, g: Node) -> list[Node]:
        return [Transpose(tuple(map(self.order.index, range(g.ndim))))(g)]

    def lower(self, to: Builder, node: Node, x: View) -> View:
        return x.transpose(self.order)


@dataclass(frozen=True)
class Broadcast(Op):
    to: Shape

    def shape(self, x: Node) -> Shape:
        if common_shape(x.shape, self.to) != self.to:
            raise Invalid(f"shape {x.shape} does not broadcast to {self.to}")
        return self.to

    def gradient(self, node: Node, g: Node) -> list[Node]:
        return [g]

    def lower(self, to: Builder, node: Node, x: View) -> View:
        return x.broadcast(self.to)


@dataclass(frozen=True)
class Flip(Op):
    axis: int

    def gradient(self, node: Node, g: Node) -> list[Node]:
        return [self(g)]

    def lower(self, to: Builder, node: Node, x: View) -> View:
        size = x.shape[self.axis]
        return x.part(self.axis, size - 1, size, -1)


@dataclass(frozen=True)
class Slice(Op):
    ranges: tuple[range, ...]

    def shape(self, x: Node) -> Shape:
        return tuple(map(len, self.ranges))

    def gradient(self, node: Node, g: Node) -> list[Node]:
        return [Pad(self.ranges, node.args[0].shape)(g)]

    def lower(self, to: Builder, node: Node, x: View) -> View:
        return _inner(x, self.ranges)


@dataclass(frozen=True)
class Pad(Op):
    """Slice backward: the argument at `ranges` of a larger tensor that is otherwise `value`."""

    ranges: tuple[range, ...]
    to: Shape
    value: float = 0.0

    def shape(self, x: Node) -> Shape:
        return self.to

    def gradient(self, node: Node, g: Node) -> list[Node]:
        return [Slice(self.ranges)(g)]

    def lower(self, to: Builder, node: Node, x: View) -> View:
        rest = out = to.homes.get(node) or to.new(self.to, x.order())
        if not self.is_border():
            to.fill(out, self.value)
        else:
            for axis, places in enumerate(self.ranges):
                for start, stop in ((0, places.start), (places.stop, self.to[axis])):
                    if start < stop:
                        to.fill(rest.part(axis, start, stop - start), self.value)
                rest = rest.part(axis, places.start, len(places))
        to.move(x, _inner(out, self.ranges))
        return out

    def is_border(self) -> bool:
        return all(places.step == 1 for places in self.ranges)

    def place_of(self, x: Node, node: Node, home: View) -> View:
        return _inner(home, self.ranges)


def _inner(view: View, ranges: Sequence[range]) -> View:
    for axis, places in enumerate(ranges):
        view = view.part(axis, places.start, len(places), places.step)
    return view


@dataclass(frozen=True)
class Concat(Op):
    axis: int

    def shape(self, *parts: Node) -> Shape:
        if len({(*resized(p.shape, self.axis, 0), p.dtype) for p in parts}) > 1:
            raise Invalid("the tensors to join differ in shape or dtype")
        return resized(parts[0].shape, self.axis, sum(p.shape[self.axis] for p in parts))

    def gradient(self, node: Node, g: Node) -> list[Node]:
        return split(g, [part.shape[self.axis] for part in node.args], self.axis)

    def lower(self, to: Builder, node: Node, *parts: View) -> View:
        out, start = to.homes.get(node) or to.result(node, parts[0].order()), 0
        for part in parts:
            to.move(part, out.part(self.axis, start, part.shape[self.axis]))
            start += part.shape[self.axis]
        return out

    def place_of(self, x: Node, node: Node, home: View) -> View:
        start = sum(part.shape[self.axis] for part in node.args[: node.args.index(x)])
        return home.part(self.axis, start, x.shape[self.axis])


def tiled(pads: Sequence[Node]) -> Node | None:
    """The sum of those zero-padded tensors, if along one axis they lie side by side and fill it."""
    shape, ranges = pads[0].shape, [cast(Pad, pad.op).ranges for pad in pads]
    axes = {a for own in ranges for a, places in enumerate(own) if places != range(shape[a])}
    if len(axes) != 1:
        return None
    (axis,) = axes
    order = sorted(range(len(pads)), key=lambda i: ranges[i][axis].start)
    if [place for i in order for place in ranges[i][axis]] != list(range(shape[axis])):
        return None
    return Concat(axis)(*(pads[i].args[0] for i in order))


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def along(x: Node, axis: int, places: slice) -> Node:
    ranges = [range(size) for size in x.shape]
    ranges[axis] = ranges[axis][places]
    if (back := ranges[axis]).step < 0 and back:
        return Flip(axis)(along(x, axis, slice(back[-1], back[0] + 1, -back.step)))
    return x if len(ranges[axis]) == x.shape[axis] else Slice(tuple(ranges))(x)


def padded(x: Node, margins: Sequence[Sequence[int]], value: float = 0.0) -> Node:
    """`margins` has (before, after) for each of the last axes."""
    margins = [(0, 0)] * (x.ndim - len(margins)) + [whole(pair) for pair in margins]
    if min(map(min, margins)) < 0:
        raise Unsupported("its padding is negative")
    ranges = tuple(range(before, before + size) for size, (before, _) in zip(x.shape, margins))
    shape = tuple(size + sum(pair) for size, pair in zip(x.shape, margins))
    return x if shape == x.shape else Pad(ranges, shape, float(value))(x)


@stands_for("reshape", "_C_ops.reshape", "_C_ops.view_shape")
def reshape(x: Node, shape: Sequence[int]) -> Node:
    sizes = [size or x.shape[axis] for axis, size in enumerate(whole(shape))]
    if sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = x.size // -math.prod(sizes)
    return x if tuple(sizes) == x.shape else Reshape(tuple(sizes))(x)


@stands_for("flatten")
def flatten(x: Node, start_axis: int = 0, stop_axis: int = -1) -> Node:
    start, stop = (axis_of(axis, x.ndim or 1) for axis in (start_axis, stop_axis))
    return reshape(x, [*x.shape[:start], -1, *x.shape[stop + 1 :]])


@stands_for("unsqueeze")
def unsqueeze(x: Node, axis: Any) -> Node:
    shape = list(x.shape)
    for place in whole(axis):
        shape.insert(axis_of(place, len(shape) + 1), 1)
    return reshape(x, shape)


@stands_for("squeeze")
def squeeze(x: Node, axis: Any = None) -> Node:
    axes = [axis_of(a, x.ndim) for a in whole(() if axis is None else axis)] or range(x.ndim)
    return reshape(x, [n for a, n in enumerate(x.shape) if n > 1 or a not in axes])


@stands_for("transpose", "_C_ops.transpose")
def transpose(x: Node, perm: Sequence[int]) -> Node:
    return Transpose(tuple(axis_of(axis, x.ndim) for axis in perm))(x)


def swapped(x: Node, one: int, other: int) -> Node:
    order = list(range(x.ndim))
    order[one], order[other] = order[other], order[one]
    return x if order == sorted(order) else transpose(x, order)


@stands_for("t")
def reversed_axes(input: Node) -> Node:
    return transpose(input, range(input.ndim)[::-1])


@stands_for("flip")
def flip(x: Node, axis: Any) -> Node:
    for place in whole(axis):
        x = Flip(axis_of(place, x.ndim))(x)
    return x


@stands_for("expand", "broadcast_to")
def expand(x: Node, shape: Sequence[int]) -> Node:
    sizes = whole(shape)
    sizes = tuple(x.shape[a - len(sizes)] if n == -1 else n for a, n in enumerate(sizes))
    return x if sizes == x.shape else Broadcast(sizes)(x)


@stands_for("expand_as")
def expand_as(x: Node, y: Node) -> Node:
    return expand(x, y.shape)


@stands_for("tile")
def tile(x: Node, repeat_times: Sequence[int]) -> Node:
    times = (1,) * (x.ndim - len(repeat_times)) + whole(repeat_times)
    sizes = (1,) * (len(times) - x.ndim) + x.shape
    spread = reshape(x, [n for size in sizes for n in (1, size)])
    spread = expand(spread, [n for pair in zip(times, sizes) for n in pair])
    return reshape(spread, [count * size for count, size in zip(times, sizes)])


@stands_for("repeat_interleave")
def repeat_interleave(x: Node, repeats: int, axis: Any = None) -> Node:
    x, axis = (flatten(x), 0) if axis is None else (x, axis_of(axis, x.ndim))
    spread = unsqueeze(x, axis + 1)
    spread = expand(spread, resized(spread.shape, axis + 1, operator.index(repeats)))
    return reshape(spread, resized(x.shape, axis, -1))


@stands_for("roll")
def roll(x: Node, shifts: Any, axis: Any = None) -> Node:
    if axis is None:
        return reshape(roll(flatten(x), shifts, 0), x.shape)
    for shift, place in zip(whole(shifts), whole(axis), strict=True):
        if shift := shift % x.shape[place]:
            x = concat(split(x, [-1, shift], place)[::-1], place)
    return x


@stands_for("concat")
def concat(x: Sequence[Node], axis: int = 0) -> Node:
    return Concat(axis_of(axis, x[0].ndim))(*x)


@stands_for("stack")
def stack(x: Sequence[Node], axis: int = 0) -> Node:
    return concat([unsqueeze(part, axis) for part in x], axis)


@stands_for("split")
def split(x: Node, num_or_sections: Any, axis: int = 0) -> list[Node]:
    axis = axis_of(axis, x.ndim)
    if isinstance(num_or_sections, int):
        num_or_sections = [x.shape[axis] // num_or_sections] * num_or_sections
    given = whole(num_or_sections)
    sizes = [x.shape[axis] - sum(given) - 1 if size == -1 else size for size in given]
    if sum(sizes) != x.shape[axis]:
        raise Unsupported(f"{x.shape[axis]} does not split into {sizes}")
    return [along(x, axis, slice(end - size, end)) for size, end in zip(sizes, accumulate(sizes))]


@stands_for("chunk")
def chunk(x: Node, chunks: int, axis: int = 0) -> list[Node]:
    return split(x, operator.index(chunks), axis)


@stands_for("unbind", "unstack")
def unbind(x: Node, axis: int = 0) -> list[Node]:
    return [squeeze(part, axis) for part in split(x, x.shape[axis], axis)]


@stands_for("slice")
def slice_(input: Node, axes: Any, starts: Any, ends: Any) -> Node:
    for axis, start, end in zip(whole(axes), whole(starts), whole(ends), strict=True):
        input = along(input, axis_of(axis, input.ndim), slice(start, end))
    return input
