"""The patches of images. Shapes are [N, C, H, W]; in memory, results are channels-last."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from parl_dqn.compiler.graph import Invalid, Node, Op, Unsupported
from parl_dqn.compiler.ops.arithmetic import real
from parl_dqn.compiler.ops.shapes import transpose, whole
from parl_dqn.compiler.steps import Builder
from parl_dqn.compiler.views import Shape, View

Pair = tuple[int, ...]
CHANNELS_LAST = 0, 2, 3, 1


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


def as_pair(value: Any) -> Pair:
    numbers = whole(value)
    if len(numbers) > 2:
        raise Invalid(f"{value} is not one or two numbers")
    return numbers * (2 // len(numbers))


def margins_of(padding: Any, x: Node, windows: Windows, ceil_mode: bool = False) -> list[Pair]:
    axes = list(zip(x.shape[2:], windows.kernel, windows.stride))
    if isinstance(padding, str):
        if ceil_mode or (padding.upper() == "SAME" and windows.dilation != (1, 1)):
            raise Unsupported(f"it has {padding} padding together with dilation or ceil_mode")
        totals = [max((math.ceil(n / s) - 1) * s + k - n, 0) for n, k, s in axes]
        return [(t // 2, t - t // 2) if padding.upper() == "SAME" else (0, 0) for t in totals]
    numbers = whole(padding)
    margins: list[Pair]
    margins = (
        [numbers[:2], numbers[2:]] if len(numbers) == 4 else [(n, n) for n in as_pair(numbers)]
    )
    if ceil_mode:
        for axis, ((n, k, s), (before, after)) in enumerate(zip(axes, margins)):
            margins[axis] = before, after + -(n + before + after - k) % s
    return margins


def padding_by(way: str, padding: Any) -> Any:
    """From the two arguments that Paddle's kernels take for it."""
    return padding if way == "EXPLICIT" else way


def channels_first(x: Node, data_format: str, work: Callable[[Node], Node]) -> Node:
    if real(x).ndim != 4:
        raise Invalid(f"it takes images with 4 axes, not shape {x.shape}")
    if data_format == "NCHW":
        return work(x)
    return transpose(work(transpose(x, [0, 3, 1, 2])), CHANNELS_LAST)
