"""Sums, extremes and means over axes."""

import math
from dataclasses import dataclass
from typing import Any

from parl_dqn.compiler.graph import Node, Op, Unsupported, stands_for
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.arithmetic import cast, detach, logical_not, real
from parl_dqn.compiler.ops.memory import exact
from parl_dqn.compiler.ops.shapes import (
    Broadcast,
    axis_of,
    concat,
    expand,
    reshape,
    split,
    squeeze,
    whole,
)
from parl_dqn.compiler.ops.ties import TIES
from parl_dqn.compiler.steps import Builder, Reduce
from parl_dqn.compiler.views import Shape, View


@dataclass(frozen=True)
class Reduction(Op):
    """The reduced axes stay, with size 1."""

    kind: str
    axes: tuple[int, ...]
    shares: bool = True  # whether equal maxima share the gradient

    def shape(self, x: Node) -> Shape:
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(x.shape))

    def gradient(self, node: Node, g: Node) -> list[Node]:
        (x,) = node.args
        if self.kind == "sum":
            return [expand(g, x.shape)]
        if self.kind == "squares":
            return [g * 2 * x]
        largest = e.equal(x, node)
        return [largest * (g / Reduction("sum", self.axes)(largest) if self.shares else g)]

    def lower(self, to: Builder, node: Node, x: View) -> View:
        order = x.order()
        kept = [axis for axis in order if axis not in self.axes]
        reduced = self.axes if self.kind == "argmax" else [a for a in order if a in self.axes]
        out = to.new(node.shape, order)
        to.add(Reduce(self.kind, x.transpose([*kept, *reduced]), out.transpose(kept)))
        return out


def axes_of(x: Node, axis: Any) -> tuple[int, ...]:
    given = () if axis is None else whole(axis)
    return tuple(sorted({axis_of(a, x.ndim) for a in given})) or tuple(range(x.ndim))


def reduced(kind: str, x: Node, axis: Any, keepdim: bool, shares: bool = True) -> Node:
    if x.dtype in ("uint8", "float64"):
        raise Unsupported(f"it is arithmetic on {x.dtype}")
    axes = axes_of(x, axis)
    out = Reduction(kind, axes, shares)(x, dtype="int64" if kind == "argmax" else None)
    return out if keepdim else reshape(out, [n for a, n in enumerate(x.shape) if a not in axes])


def summed_to(x: Node, shape: Shape) -> Node:
    """Broadcasting backward."""
    x = expand(x, e.common_shape(x.shape, shape))
    aligned = (1,) * (x.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(aligned) if size != x.shape[axis])
    return reshape(_summed(x, axes) if axes else x, shape)


def _summed(x: Node, axes: tuple[int, ...]) -> Node:
    """A factor that is the same along those axes is taken out of the sum."""
    for factor, rest in (x.args, x.args[::-1]) if x.op == e.multiply else ():
        factor = factor.args[0] if isinstance(factor.op, Broadcast) else factor
        sizes = (1,) * (x.ndim - factor.ndim) + factor.shape
        if rest.shape == x.shape and all(sizes[axis] == 1 for axis in axes):
            return factor * _summed(rest, axes)
    return Reduction("sum", axes)(x)


@stands_for("sum")
def total(x: Node, axis: Any = None, dtype: Any = None, keepdim: bool = False) -> Node:
    if dtype == "bool" or (x.learns and dtype not in (None, "float32")):
        raise Unsupported(f"it sums in {dtype}")
    x = cast(x, dtype or ("int64" if x.dtype in ("bool", "int32") else x.dtype))
    return exact(reduced("sum", x, axis, keepdim))


@stands_for("mean")
def mean(x: Node, axis: Any = None, keepdim: bool = False) -> Node:
    sums = reduced("sum", real(x), axis, keepdim)
    return sums * (sums.size / x.size)


@stands_for("max")
def largest(x: Node, axis: Any = None, keepdim: bool = False) -> Node:
    return reduced("max", x, axis, keepdim, TIES.max_shares)


@stands_for("min")
def smallest(x: Node, axis: Any = None, keepdim: bool = False) -> Node:
    return -largest(-x, axis, keepdim)


@stands_for("amax")
def amax(x: Node, axis: Any = None, keepdim: bool = False) -> Node:
    return reduced("max", x, axis, keepdim)


@stands_for("amin")
def amin(x: Node, axis: Any = None, keepdim: bool = False) -> Node:
    return -amax(-x, axis, keepdim)


@stands_for("any")
def any_(x: Node, axis: Any = None, keepdim: bool = False) -> Node:
    return amax(cast(x, "bool"), axis, keepdim)


@stands_for("all")
def all_(x: Node, axis: Any = None, keepdim: bool = False) -> Node:
    return logical_not(any_(logical_not(x), axis, keepdim))


@stands_for("prod")
def product(x: Node, axis: Any = None, keepdim: bool = False) -> Node:
    for place in (axes := axes_of(real(x), axis)):
        while (size := x.shape[place]) > 1:  # by halves, so that a 0 has its right gradient
            first, second, *odd = split(x, [size // 2] * 2 + [1] * (size % 2), place)
            x = concat([first * second, *odd], place) if odd else first * second
    return x if keepdim else squeeze(x, axes)


@stands_for("argmax")
def argmax(x: Node, axis: Any = None, keepdim: bool = False, dtype: str = "int64") -> Node:
    return cast(reduced("argmax", x, axis, keepdim), dtype)


@stands_for("argmin")
def argmin(x: Node, axis: Any = None, keepdim: bool = False, dtype: str = "int64") -> Node:
    return argmax(-x, axis, keepdim, dtype)


@stands_for("var")
def variance(x: Node, axis: Any = None, unbiased: Any = True, keepdim: bool = False) -> Node:
    unbiased = unbiased is None or unbiased
    count = math.prod(x.shape[a] for a in axes_of(x, axis))
    if count <= unbiased:
        raise Unsupported("it is the variance of one number")
    return reduced("squares", x - mean(x, axis, True), axis, keepdim) / (count - bool(unbiased))


@stands_for("std")
def deviation(x: Node, axis: Any = None, unbiased: bool = True, keepdim: bool = False) -> Node:
    return e.sqrt(variance(x, axis, unbiased, keepdim))


@stands_for("norm", "linalg.norm")
def norm(x: Node, p: Any = None, axis: Any = None, keepdim: bool = False) -> Node:
    is_flat = p == "fro" or (p in (None, 2) and axis is None)  # two axes make a matrix norm
    if not (is_flat or (p in (None, 1, 2) and len(axes_of(x, axis)) == 1)):
        raise Unsupported("it is not the 1-norm or the 2-norm of vectors")
    if p == 1:
        return total(e.absolute(real(x)), axis, None, keepdim)
    squares = reduced("squares", real(x), axis, keepdim)
    return e.where(squares, e.sqrt(e.where(squares, squares, 1)), 0)  # flat at 0, as Paddle's is


@stands_for("logsumexp")
def logsumexp(x: Node, axis: Any = None, keepdim: bool = False) -> Node:
    top = amax(detach(real(x)), axis, True)
    sums = total(e.exp(x - top), axis, None, keepdim)
    return e.log(sums) + reshape(top, sums.shape)
