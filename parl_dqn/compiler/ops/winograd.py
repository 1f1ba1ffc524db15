"""Large convolutions by Winograd's minimal filtering (Lavin and Gray, 2016).

A tile of 6 x 6 pixels gives (7 - k)² results of a k x k filter, by 36 products in place of 144
for k = 3. These ops have no gradients: simplify.py puts them in once those have been taken.
"""

import math
from dataclasses import dataclass

import numpy as np

from parl_dqn.compiler.graph import Node, Op
from parl_dqn.compiler.ops.convolution import Convolution, FilterGradient, ImageGradient
from parl_dqn.compiler.ops.memory import constant
from parl_dqn.compiler.ops.products import Contract, Linear, bias_row
from parl_dqn.compiler.ops.shapes import Pad, flip, reshape, transpose
from parl_dqn.compiler.ops.windows import CHANNELS_LAST, Pair, Windows
from parl_dqn.compiler.steps import LANES, TILE, Builder, Reduce, Tiles
from parl_dqn.compiler.views import Shape, View

_POINTS, _DIVISORS = (0, 1, -1, 2, -2), (4, -6, -6, 24, 24)  # and the sixth point is infinity
_LEAST_WORK = 32_000_000  # in multiply-adds, to repay the transform of the filters
_MOST_CHANNELS = 128
_TILES_IN_A_SUM, _MOST_SUMS = 256, 8


@dataclass(frozen=True)
class TiledConvolution(Linear):
    """Its second argument is the transformed filters, [36, channels, filters]."""

    kernel: int
    corner: Pair  # the zeros above the image and to its left
    to: Shape

    def shape(self, *args: Node) -> Shape:
        return self.to

    def lower(self, to: Builder, node: Node, x: View, filters: View, *bias: View) -> View:
        out = to.result_in_runs(node, CHANNELS_LAST, 1)
        row = bias_row(to, bias)
        images = _by_pixel(to, x), out.transpose(CHANNELS_LAST)
        to.add(Tiles(*images, to.dense(filters), self.kernel, self.corner, row, self.relu))
        return out


@dataclass(frozen=True)
class TiledFilterGradient(Op):
    """That by the transformed filters."""

    kernel: int
    corner: Pair

    def shape(self, x: Node, g: Node) -> Shape:
        return TILE * TILE, x.shape[1], g.shape[1]

    def lower(self, to: Builder, node: Node, x: View, g: View) -> View:
        tiles = g.shape[0] * math.prod(-(-n // (TILE + 1 - self.kernel)) for n in g.shape[2:])
        sums = to.new((min(_MOST_SUMS, -(-tiles // _TILES_IN_A_SUM)), *node.shape))
        images = _by_pixel(to, x), _by_pixel(to, g)
        to.add(Tiles(*images, sums, self.kernel, self.corner, backward=True))
        to.add(Reduce("sum", sums.transpose([1, 2, 3, 0]), out := to.new(node.shape)))
        return out


def _by_pixel(to: Builder, x: View) -> View:
    x = x.transpose(CHANNELS_LAST)
    return x if x.strides[-1] == 1 else to.copy(x, to.new(x.shape))


def tiled_convolution(node: Node, is_only_use: bool) -> Node | None:
    op = node.op
    if isinstance(op, Convolution) and _pays(op.windows, node.args[1].shape, node.shape):
        (x, corner), (weight, *bias) = _unpadded(node.args[0]), node.args[1:]
        tiled = TiledConvolution(weight.shape[2], corner, node.shape, relu=op.relu)
        return tiled(x, _transformed(weight), *bias)
    if isinstance(op, ImageGradient) and _pays(op.windows, node.args[1].shape, node.args[0].shape):
        g, weight = node.args
        turned, kernel = flip(transpose(weight, [1, 0, 2, 3]), [2, 3]), weight.shape[2]
        return TiledConvolution(kernel, (kernel - 1,) * 2, node.shape)(g, _transformed(turned))
    if isinstance(op, FilterGradient) and _pays(op.windows, node.shape, node.args[1].shape):
        (x, corner), (filters, channels, kernel, _) = _unpadded(node.args[0]), node.shape
        gradient = TiledFilterGradient(kernel, corner)(x, node.args[1])
        flat = Contract("pk", "pcf", "kcf")(_matrix(kernel), gradient)
        return transpose(reshape(flat, [kernel, kernel, channels, filters]), [3, 2, 0, 1])
    return None


def _pays(windows: Windows, weight: Shape, result: Shape) -> bool:
    if not any(windows == Windows((k, k), (1, 1)) for k in (3, 4, 5)):
        return False
    fits = all(count % LANES == 0 and count <= _MOST_CHANNELS for count in weight[:2])
    work = math.prod(result) * math.prod(weight[1:])
    return fits and work >= _LEAST_WORK and min(result[2:]) >= TILE


def _unpadded(x: Node) -> tuple[Node, Pair]:
    op = x.op
    if isinstance(op, Pad) and op.is_border() and not op.value and x.args[0].shape[:2] == op.to[:2]:
        return x.args[0], tuple(places.start for places in op.ranges[2:])
    return x, (0, 0)


def _matrix(kernel: int) -> Node:
    """From a filter's k² weights to its 36 transformed ones."""
    rows = [[point**k / by for k in range(kernel)] for point, by in zip(_POINTS, _DIVISORS)]
    matrix = np.vstack([rows, np.eye(kernel)[-1]])
    return constant(np.kron(matrix, matrix))


def _transformed(weight: Node) -> Node:
    filters, channels, kernel, _ = weight.shape
    flat = reshape(transpose(weight, [2, 3, 1, 0]), [kernel * kernel, channels, filters])
    return Contract("pk", "kcf", "pcf")(_matrix(kernel), flat)
