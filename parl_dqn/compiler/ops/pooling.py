"""Pooling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_dqn.compiler.graph import Node, Op, Unsupported, stands_for
from parl_dqn.compiler.ops.elementwise import relu
from parl_dqn.compiler.ops.indexing import gather
from parl_dqn.compiler.ops.memory import constant
from parl_dqn.compiler.ops.products import Contract
from parl_dqn.compiler.ops.reductions import Reduction, mean
from parl_dqn.compiler.ops.shapes import padded, reshape, squeeze, transpose, unsqueeze
from parl_dqn.compiler.ops.windows import (
    CHANNELS_LAST,
    Windows,
    as_pair,
    channels_first,
    margins_of,
    padding_by,
)
from parl_dqn.compiler.steps import Builder, Reduce, Scatter
from parl_dqn.compiler.views import Shape, View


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
        out = to.result(node, CHANNELS_LAST)
        to.add(Reduce("max", self.windows.of(x), out.transpose(CHANNELS_LAST)))
        return out


@dataclass(frozen=True)
class MaxPoolBackward(Op):
    windows: Windows
    to: Shape

    def shape(self, g: Node, first: Node) -> Shape:
        return self.to

    def lower(self, to: Builder, node: Node, g: View, first: View) -> View:
        out = to.fill(to.new(self.to, CHANNELS_LAST), 0.0)
        to.add(Scatter(g.transpose(CHANNELS_LAST), first, self.windows.of(out)))
        return out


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
    windows = Windows(as_pair(kernel_size), as_pair(stride or kernel_size))

    def pool(x: Node) -> Node:
        margins = margins_of(padding, x, windows, ceil_mode)
        if any(max(pair) >= k for pair, k in zip(margins, windows.kernel)):
            raise Unsupported("a window holds only padding")
        return MaxPool(windows)(padded(x, margins, -math.inf))

    return channels_first(x, data_format, pool)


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
    windows = Windows(as_pair(kernel_size), as_pair(stride or kernel_size))

    def pool(x: Node) -> Node:
        margins = margins_of(padding, x, windows, ceil_mode)
        # Paddle counts no more padding after an image than it has put before it.
        spans = [
            [range(at, min(at + k, n + before)) for at in range(-before, n + after - k + 1, s)]
            for n, k, s, (before, after) in zip(
                x.shape[2:], windows.kernel, windows.stride, margins
            )
        ]
        return _averaged(x, spans, exclusive)

    return channels_first(x, data_format, pool)


@stands_for("nn.functional.adaptive_avg_pool2d")
def adaptive_avg_pool2d(x: Node, output_size: Any, data_format: str = "NCHW") -> Node:
    if as_pair(output_size) == (1, 1):
        return channels_first(x, data_format, lambda x: mean(x, [2, 3], True))
    return channels_first(x, data_format, lambda x: _averaged(x, _spans(x, output_size), True))


@stands_for("nn.functional.adaptive_max_pool2d")
def adaptive_max_pool2d(x: Node, output_size: Any, return_mask: bool = False) -> Node:
    spans = _spans(x, output_size)
    kernel = [max(map(len, axis)) for axis in spans]
    for axis, (k, ranges) in enumerate(zip(kernel, spans), 2):  # a short window repeats its end
        places = [min(span.start + i, span[-1]) for span in ranges for i in range(k)]
        if places != list(range(x.shape[axis])):
            x = gather(x, constant(places, "int64"), axis)
    return max_pool2d(x, kernel, return_mask=return_mask)


@stands_for("_C_ops.pool2d")
def _pool2d(
    x: Node,
    kernel: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    exclusive: bool,
    layout: str,
    kind: str,
    is_global: bool,
    is_adaptive: bool,
    way: str,
) -> Node:
    if is_global or (is_adaptive and kind != "avg"):
        raise Unsupported("it is global")
    if is_adaptive:
        return adaptive_avg_pool2d(x, kernel, layout)
    given = x, kernel, stride, padding_by(way, padding)
    if kind == "max":
        return max_pool2d(*given, False, ceil_mode, layout)
    return avg_pool2d(*given, ceil_mode, exclusive, None, layout)


@stands_for("nn.functional.adaptive_max_pool1d")
def adaptive_max_pool1d(x: Node, output_size: int) -> Node:
    return squeeze(adaptive_max_pool2d(unsqueeze(x, 2), (1, output_size)), 2)


def _spans(x: Node, output_size: Any) -> list[list[range]]:
    return [
        [range(i * n // count, -(-(i + 1) * n // count)) for i in range(count)]
        for n, count in zip(x.shape[2:], as_pair(output_size), strict=True)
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
    rows = Contract("yh", "nhwc", "ynwc")(matrices[0], transpose(x, CHANNELS_LAST))
    return transpose(Contract("xw", "ynwc", "xync")(matrices[1], rows), [2, 3, 1, 0])
