"""Convolution and pooling. Shapes are [N, C, H, W]; in memory, results are channels-last."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_dqn.compiler.graph import Invalid, Node, Op, Unsupported, stands_for
from parl_dqn.compiler.ops.arithmetic import real
from parl_dqn.compiler.ops.elementwise import relu
from parl_dqn.compiler.ops.indexing import gather
from parl_dqn.compiler.ops.memory import constant
from parl_dqn.compiler.ops.products import Contract, Linear
from parl_dqn.compiler.ops.reductions import Reduction, mean
from parl_dqn.compiler.ops.shapes import flip, padded, reshape, transpose, whole
from parl_dqn.compiler.steps import Builder, Product, Reduce, Scatter
from parl_dqn.compiler.views import Shape, View

Pair = tuple[int, ...]
_CHANNELS_LAST, _BY_PIXEL = (0, 2, 3, 1), (0, 1, 2, 4, 5, 3)
_POSITIONS_TO_REORDER = 512  # enough to repay a copy of the filters


@dataclass(frozen=True)
class Windows(Op):
    """[N, C, H, W] as [N, down, across, C, kernel rows, kernel columns]: a view of each patch."""

    kernel: Pair
    stride: Pair
    dilation: Pair = (1, 1)

    def shape(self, x: Node | View) -> Shape:
        spans = [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilation)]
        places = [(n - span) // s + 1 for n, span, s in zip(x.shape[2:], spans, self.stride)]
        return (x.shape[0], *places, x.shape[1], *self.kernel)

    def of(self, x: View) -> View:
        sample, channel, *pixel = x.strides
        moves, reaches = ([p * n for p, n in zip(pixel, by)] for by in (self.stride, self.dilation))
        return x.with_axes(list(zip(self.shape(x), (sample, *moves, channel, *reaches))))

    def lower(self, to: Builder, node: Node, x: View) -> View:
        return self.of(x)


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
        out, patches = to.result(node, _CHANNELS_LAST), self.windows.of(x)
        filters = weight.transpose([1, 2, 3, 0])
        if node.size // node.shape[1] >= _POSITIONS_TO_REORDER:  # read patches as they lie
            if x.order()[-1] == 1:
                patches, filters = patches.transpose(_BY_PIXEL), filters.transpose([1, 2, 0, 3])
            filters = to.dense(filters)
        self.add_product(to, patches, filters, out.transpose(_CHANNELS_LAST), 0, 3, bias)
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
        to.add(Product(patches, g.transpose(_CHANNELS_LAST), out.transpose([*rows, 0]), 0, 3))
        return out


@dataclass(frozen=True)
class ImageGradient(Op):
    """Each patch's gradient, summed where they overlap."""

    windows: Windows
    to: Shape

    def shape(self, g: Node, weight: Node) -> Shape:
        return self.to

    def lower(self, to: Builder, node: Node, g: View, weight: View) -> View:
        out = to.new(self.to, _CHANNELS_LAST)
        patches = self.windows.of(out).transpose(_BY_PIXEL)
        filters = to.dense(weight.transpose(_CHANNELS_LAST))
        to.add(Product(g.transpose(_CHANNELS_LAST), filters, patches, 0, 3, overlaps=True))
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


@dataclass(frozen=True)
class MaxPool(Op):
    windows: Windows

    def shape(self, x: Node) -> Shape:
        return (*x.shape[:2], *self.windows.shape(x)[1:3])

    def gradient(self, node: Node, g: Node) -> list[Node]:
        (x,) = node.args
        first = Reduction("argmax", (4, 5))(self.windows(x), dtype="int64")
        return [MaxPoolBackward(self.windows, x.shape)(g, reshape(first, first.shape[:4]))]

    def lower(self, to: Builder, node: Node, x: View) -> View:
        out = to.result(node, _CHANNELS_LAST)
        to.add(Reduce("max", self.windows.of(x), out.transpose(_CHANNELS_LAST)))
        return out


@dataclass(frozen=True)
class MaxPoolBackward(Op):
    windows: Windows
    to: Shape

    def shape(self, g: Node, first: Node) -> Shape:
        return self.to

    def lower(self, to: Builder, node: Node, g: View, first: View) -> View:
        out = to.fill(to.new(self.to, _CHANNELS_LAST), 0.0)
        to.add(Scatter(g.transpose(_CHANNELS_LAST), first, self.windows.of(out)))
        return out


def _pair(value: Any) -> Pair:
    numbers = whole(value)
    if len(numbers) > 2:
        raise Invalid(f"{value} is not one or two numbers")
    return numbers * (2 // len(numbers))


def _margins(padding: Any, x: Node, windows: Windows, ceil_mode: bool = False) -> list[Pair]:
    axes = list(zip(x.shape[2:], windows.kernel, windows.stride))
    if isinstance(padding, str):
        if ceil_mode or (padding.upper() == "SAME" and windows.dilation != (1, 1)):
            raise Unsupported(f"it has {padding} padding together with dilation or ceil_mode")
        totals = [max((math.ceil(n / s) - 1) * s + k - n, 0) for n, k, s in axes]
        return [(t // 2, t - t // 2) if padding.upper() == "SAME" else (0, 0) for t in totals]
    numbers = whole(padding)
    margins: list[Pair]
    margins = [numbers[:2], numbers[2:]] if len(numbers) == 4 else [(n, n) for n in _pair(numbers)]
    if ceil_mode:
        for axis, ((n, k, s), (before, after)) in enumerate(zip(axes, margins)):
            margins[axis] = before, after + -(n + before + after - k) % s
    return margins


def _channels_first(x: Node, data_format: str, work: Callable[[Node], Node]) -> Node:
    if real(x).ndim != 4:
        raise Invalid(f"it takes images with 4 axes, not shape {x.shape}")
    if data_format == "NCHW":
        return work(x)
    return transpose(work(transpose(x, [0, 3, 1, 2])), _CHANNELS_LAST)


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
    if groups != 1:
        raise Unsupported("it has groups")
    windows = Windows(weight.shape[2:], _pair(stride), _pair(dilation))

    def convolve(x: Node) -> Node:
        out = Convolution(windows)(padded(x, _margins(padding, x, windows)), weight)
        return out if bias is None else out + reshape(bias, [-1, 1, 1])

    return _channels_first(x, data_format, convolve)


@stands_for("nn.functional.max_pool2d")
def max_pool2d(
    x: Node,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
) -> Node:
    if return_mask:
        raise Unsupported("it returns a mask")
    if x.op == relu:  # the same, on fewer elements
        return relu(
            max_pool2d(x.args[0], kernel_size, stride, padding, False, ceil_mode, data_format)
        )
    windows = Windows(_pair(kernel_size), _pair(stride or kernel_size))

    def pool(x: Node) -> Node:
        margins = _margins(padding, x, windows, ceil_mode)
        if any(max(pair) >= k for pair, k in zip(margins, windows.kernel)):
            raise Unsupported("a window holds only padding")
        return MaxPool(windows)(padded(x, margins, -math.inf))

    return _channels_first(x, data_format, pool)


@stands_for("nn.functional.avg_pool2d")
def avg_pool2d(
    x: Node,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: None = None,
    data_format: str = "NCHW",
) -> Node:
    if divisor_override is not None or (ceil_mode and not exclusive):
        raise Unsupported("it has a divisor of its own")
    windows = Windows(_pair(kernel_size), _pair(stride or kernel_size))

    def pool(x: Node) -> Node:
        margins = _margins(padding, x, windows, ceil_mode)
        # Paddle counts no more padding after an image than it has put before it.
        spans = [
            [range(at, min(at + k, n + before)) for at in range(-before, n + after - k + 1, s)]
            for n, k, s, (before, after) in zip(
                x.shape[2:], windows.kernel, windows.stride, margins
            )
        ]
        return _averaged(x, spans, exclusive)

    return _channels_first(x, data_format, pool)


@stands_for("nn.functional.adaptive_avg_pool2d")
def adaptive_avg_pool2d(x: Node, output_size: Any, data_format: str = "NCHW") -> Node:
    if _pair(output_size) == (1, 1):
        return _channels_first(x, data_format, lambda x: mean(x, [2, 3], True))
    return _channels_first(x, data_format, lambda x: _averaged(x, _spans(x, output_size), True))


@stands_for("nn.functional.adaptive_max_pool2d")
def adaptive_max_pool2d(x: Node, output_size: Any, return_mask: bool = False) -> Node:
    spans = _spans(x, output_size)
    kernel = [max(map(len, axis)) for axis in spans]
    for axis, (k, ranges) in enumerate(zip(kernel, spans), 2):  # a short window repeats its end
        places = [min(span.start + i, span[-1]) for span in ranges for i in range(k)]
        if places != list(range(x.shape[axis])):
            x = gather(x, constant(places, "int64"), axis)
    return max_pool2d(x, kernel, return_mask=return_mask)


def _spans(x: Node, output_size: Any) -> list[list[range]]:
    return [
        [range(i * n // count, -(-(i + 1) * n // count)) for i in range(count)]
        for n, count in zip(x.shape[2:], _pair(output_size), strict=True)
    ]


def _averaged(x: Node, spans: Sequence[Sequence[range]], exclusive: bool) -> Node:
    """Means over rectangles, as a product with a matrix for each axis."""
    matrices = []
    for size, ranges in zip(x.shape[2:], spans):
        inside = np.array([[place in span for place in range(size)] for span in ranges])
        if not inside.any(axis=1).all():
            raise Unsupported("a window holds only padding")
        counts = inside.sum(1) if exclusive else np.array([*map(len, ranges)])
        matrices.append(constant(inside / counts[:, None]))
    rows = Contract("yh", "nhwc", "ynwc")(matrices[0], transpose(x, _CHANNELS_LAST))
    return transpose(Contract("xw", "ynwc", "xync")(matrices[1], rows), [2, 3, 1, 0])


@stands_for("nn.functional.pad")
def pad(
    x: Node, pad: Any, mode: str = "constant", value: float = 0.0, data_format: Any = "NCHW"
) -> Node:
    sizes = whole(pad)
    if mode != "constant" or len(sizes) != 4:
        raise Unsupported("it is not the constant padding of an image")
    margins = [sizes[2:], sizes[:2]]
    if x.ndim != 4:
        raise Unsupported("it pads something other than an image")
    return _channels_first(x, data_format or "NCHW", lambda x: padded(x, margins, value))
