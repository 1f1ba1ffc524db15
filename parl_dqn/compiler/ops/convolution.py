"""Convolutions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_dqn.compiler.graph import Invalid, Node, Op, Unsupported, stands_for
from parl_dqn.compiler.ops.memory import constant
from parl_dqn.compiler.ops.products import Linear
from parl_dqn.compiler.ops.shapes import (
    along,
    flip,
    padded,
    reshape,
    stack,
    tile,
    transpose,
)
from parl_dqn.compiler.ops.windows import (
    CHANNELS_LAST,
    Windows,
    as_pair,
    channels_first,
    margins_of,
    padding_by,
)
from parl_dqn.compiler.steps import Builder, Product
from parl_dqn.compiler.views import Shape, View

_BY_PIXEL = 0, 1, 2, 4, 5, 3
_POSITIONS_TO_REORDER = 512  # enough to repay a copy of the filters


@dataclass(frozen=True)
class Convolution(Linear):
    windows: Windows

    def column_axis(self) -> int:
        return -3

    def shape(self, x: Node, weight: Node, *bias: Node) -> Shape:
        if x.shape[1] != weight.shape[1]:
            raise Invalid(f"it takes {weight.shape[1]} channels, not {x.shape[1]}")
        return (x.shape[0], weight.shape[0], *self.windows.shape(x)[1:3])

    def gradient(self, node: Node, g: Node) -> tuple[Node, Node]:
        x, weight = node.args
        by_weight = FilterGradient(self.windows)(x, g)
        return ImageGradient(self.windows, x.shape)(g, weight), by_weight

    def lower(self, to: Builder, node: Node, x: View, weight: View, *bias: View) -> View:
        out, patches = to.result_in_runs(node, CHANNELS_LAST, 1), self.windows.of(x)
        filters = weight.transpose([1, 2, 3, 0])
        if node.size // node.shape[1] >= _POSITIONS_TO_REORDER:  # read patches as they lie
            if x.order()[-1] == 1:
                patches, filters = patches.transpose(_BY_PIXEL), filters.transpose([1, 2, 0, 3])
            filters = to.dense(filters)
        self.add_product(to, patches, filters, out.transpose(CHANNELS_LAST), 0, 3, bias)
        return out


@dataclass(frozen=True)
class FilterGradient(Op):
    windows: Windows

    def shape(self, x: Node, g: Node) -> Shape:
        return (g.shape[1], x.shape[1], *self.windows.kernel)

    def lower(self, to: Builder, node: Node, x: View, g: View) -> View:
        rows = [2, 3, 1] if x.order()[-1] == 1 else [1, 2, 3]
        patches = self.windows.of(x).transpose([*(axis + 2 for axis in rows), 0, 1, 2])
        out = to.new(node.shape, [*rows, 0])
        to.add(Product(patches, g.transpose(CHANNELS_LAST), out.transpose([*rows, 0]), 0, 3))
        return out


@dataclass(frozen=True)
class ImageGradient(Op):
    """Each patch's gradient, summed where they overlap."""

    windows: Windows
    to: Shape

    def shape(self, g: Node, weight: Node) -> Shape:
        return self.to

    def gradient(self, node: Node, g: Node) -> tuple[Node, Node]:
        """For a transposed convolution."""
        x, weight = node.args
        return Convolution(self.windows)(g, weight), FilterGradient(self.windows)(g, x)

    def lower(self, to: Builder, node: Node, g: View, weight: View) -> View:
        out = to.new(self.to, CHANNELS_LAST)
        patches = self.windows.of(out).transpose(_BY_PIXEL)
        filters = to.dense(weight.transpose(CHANNELS_LAST))
        to.add(Product(g.transpose(CHANNELS_LAST), filters, patches, 0, 3, overlaps=True))
        return out

    def inside(self, g: Node, weight: Node, ranges: Sequence[range]) -> Node | None:
        """That part of it as a convolution, which is quicker, if the part is no larger than `g`."""
        plain = self.windows == Windows(self.windows.kernel, (1, 1))
        sizes = zip(ranges[2:], self.windows.kernel, g.shape[2:])
        margins = [(k - 1 - places.start, places.stop - n) for places, k, n in sizes]
        area = math.prod(map(len, ranges))
        whole = ranges[:2] == tuple(map(range, self.to[:2])) and {r.step for r in ranges} == {1}
        if (
            not (plain and whole)
            or min(map(min, margins)) < 0
            or area * g.shape[1] > 1.2 * g.size * self.to[1]
        ):
            return None
        turned = flip(transpose(weight, [1, 0, 2, 3]), [2, 3])
        return Convolution(self.windows)(padded(g, margins), turned)


@stands_for("nn.functional.conv2d")
def conv2d(
    x: Node,
    weight: Node,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCHW",
) -> Node:
    weight = _ungrouped(weight, groups)
    windows = Windows(weight.shape[2:], as_pair(stride), as_pair(dilation))

    def convolve(x: Node) -> Node:
        out = Convolution(windows)(padded(x, margins_of(padding, x, windows)), weight)
        return out if bias is None else out + reshape(bias, [-1, 1, 1])

    return channels_first(x, data_format, convolve)


def _ungrouped(weight: Node, groups: int) -> Node:
    """With zeros between the groups. One large product is quicker than many thin ones."""
    if groups == 1:
        return weight
    filters, channels, *kernel = weight.shape
    if filters % groups:
        raise Invalid(f"{filters} filters do not make {groups} groups")
    own = np.kron(np.eye(groups), np.ones((filters // groups, channels)))
    ones = [1] * len(kernel)
    return tile(weight, [1, groups, *ones]) * constant(own.reshape(*own.shape, *ones))


@stands_for("_C_ops.conv2d")
def _conv2d(
    x: Node,
    weight: Node,
    stride: Any,
    padding: Any,
    way: str,
    dilation: Any,
    groups: int,
    layout: str,
) -> Node:
    return conv2d(x, weight, None, stride, padding_by(way, padding), dilation, groups, layout)


@stands_for("_C_ops.conv3d")
def _conv3d(
    x: Node,
    weight: Node,
    stride: Any,
    padding: Any,
    way: str,
    groups: int,
    dilation: Any,
    layout: str,
) -> Node:
    """The layers of a patch become channels, and its places in depth become samples."""
    if layout != "NCDHW" or way == "SAME" or len(padding) != 3:
        raise Unsupported("its channels are last, or its padding is uneven")
    x, weight = padded(x, [(n, n) for n in padding]), _ungrouped(weight, groups)
    reach = (weight.shape[2] - 1) * dilation[0]
    starts = range(0, reach + 1, dilation[0])
    layers = [along(x, 2, slice(at, x.shape[2] - reach + at, stride[0])) for at in starts]
    images = transpose(stack(layers, 2), [0, 3, 1, 2, 4, 5])
    filters = reshape(weight, [weight.shape[0], -1, *weight.shape[3:]])
    flat = reshape(images, [-1, filters.shape[1], *x.shape[3:]])
    out = conv2d(flat, filters, None, stride[1:], 0, dilation[1:])
    return transpose(reshape(out, [*images.shape[:2], *out.shape[1:]]), [0, 2, 1, 3, 4])


@stands_for("_C_ops.conv2d_transpose")
def _conv2d_transpose(
    x: Node,
    weight: Node,
    stride: Any,
    padding: Any,
    extra: Any,
    size: Any,
    way: str,
    groups: int,
    dilation: Any,
    layout: str,
) -> Node:
    if size or way == "SAME" or len(padding) != 2:
        raise Unsupported("it has an output_size, or its padding is uneven")
    windows, weight = (
        Windows(weight.shape[2:], (*stride,), (*dilation,)),
        _ungrouped(weight, groups),
    )

    def spread(x: Node) -> Node:
        if x.shape[1] != weight.shape[0]:
            raise Invalid(f"it takes {weight.shape[0]} channels, not {x.shape[1]}")
        axes = zip(x.shape[2:], windows.kernel, stride, dilation, extra or (0, 0))
        sizes = [(n - 1) * s + (k - 1) * d + 1 + more for n, k, s, d, more in axes]
        out = ImageGradient(windows, (x.shape[0], weight.shape[1], *sizes))(x, weight)
        if windows.shape(out)[1:3] != x.shape[2:]:
            raise Unsupported("its output_padding is as large as its stride")
        for axis, (margin, length) in enumerate(zip(padding, sizes), 2):
            out = along(out, axis, slice(margin, length - margin))
        return out

    return channels_first(x, layout, spread)
