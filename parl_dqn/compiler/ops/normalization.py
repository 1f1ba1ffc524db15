"""Softmax and the normalizing layers."""

import math
from dataclasses import dataclass
from typing import Any

from parl_dqn.compiler.graph import Invalid, Node, Unsupported, stands_for
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.arithmetic import cast, detach, real
from parl_dqn.compiler.ops.reductions import amax, mean, norm, reduced, total
from parl_dqn.compiler.ops.shapes import reshape, whole

_LOWEST_LOGIT = -64  # Paddle raises any that lies further below the largest


@dataclass(frozen=True)
class _Known(e.Same):
    """Its first argument, which is a function of its second with a simpler gradient."""

    axis: int | tuple[int, ...]

    def learns(self, *args: Node) -> bool:
        return args[1].learns


class _Softmax(_Known):
    def gradient(self, node: Node, g: Node) -> tuple[None, Node]:
        return None, node * (g - total(g * node, self.axis, None, True))


class _LogSoftmax(_Known):
    def gradient(self, node: Node, g: Node) -> tuple[None, Node]:
        return None, g - e.exp(node) * total(g, self.axis, None, True)


def _shifted(x: Node, axis: int) -> Node:
    x = detach(real(x))
    return e.clip(x - amax(x, axis, True), _LOWEST_LOGIT, math.inf)


@stands_for("nn.functional.softmax")
def softmax(x: Node, axis: int = -1, dtype: Any = None) -> Node:
    x = cast(x, dtype or x.dtype)
    powers = e.exp(_shifted(x, axis))
    return _Softmax(axis)(powers * (1 / total(powers, axis, None, True)), x)


@stands_for("softmax")
def softmax_by_dim(x: Node, dim: int | None = None, dtype: Any = None) -> Node:
    if dim is None:
        raise Unsupported("it leaves the axis to Paddle")
    return softmax(x, dim, dtype)


@stands_for("nn.functional.log_softmax")
def log_softmax(x: Node, axis: int = -1, dtype: Any = None) -> Node:
    x = cast(x, dtype or x.dtype)
    shifted = _shifted(x, axis)
    return _LogSoftmax(axis)(shifted - e.log(total(e.exp(shifted), axis, None, True)), x)


class _Standardized(_Known):
    """Its first argument: the second with mean 0 and variance 1, by the factor in the third."""

    def gradient(self, node: Node, g: Node) -> tuple[None, Node]:
        along = mean(g * node, self.axis, True)
        return None, node.args[2] * (g - mean(g, self.axis, True) - node * along)


@stands_for("nn.functional.layer_norm")
def layer_norm(
    x: Node, normalized_shape: Any, weight: Any = None, bias: Any = None, epsilon: Any = 1e-5
) -> Node:
    shape = whole(normalized_shape)
    if x.shape[-len(shape) :] != shape:
        raise Invalid(f"shape {x.shape} does not end in {shape}")
    return _affine(_standardized(x, tuple(range(-len(shape), 0)), epsilon)[0], weight, bias, shape)


def _standardized(x: Node, axes: tuple[int, ...], epsilon: Any) -> tuple[Node, Node, Node]:
    """With the mean and the variance."""
    centred = detach(real(x)) - (centre := mean(detach(x), axes, True))
    variance = reduced("squares", centred, axes, True) / (x.size // centre.size)
    factor = 1 / e.sqrt(variance + epsilon)
    return _Standardized(axes)(centred * factor, x, factor), centre, variance


def batch_norm(
    x: Node,
    statistics: tuple[Node, Node],
    weight: Any,
    bias: Any,
    momentum: Any,
    epsilon: Any,
    layout: str,
    by_batch: bool,
) -> list[Node]:
    """The result; and `by_batch`, the new running mean and variance."""
    _require_alike(weight, bias)
    axis = 1 if layout[1] == "C" else x.ndim - 1
    shape = (-1,) + (1,) * (x.ndim - 1 - axis)
    if not by_batch:
        centre, variance = (reshape(detach(part), shape) for part in statistics)
        return [_affine((real(x) - centre) * (1 / e.sqrt(variance + epsilon)), weight, bias, shape)]
    if x.size == x.shape[axis]:
        raise Unsupported("it is given one sample")
    out, *seen = _standardized(x, tuple(a for a in range(x.ndim) if a != axis), epsilon)
    moved = (
        old * momentum + reshape(new, [-1]) * (1 - momentum) for old, new in zip(statistics, seen)
    )
    return [_affine(out, weight, bias, shape), *moved]


@stands_for("_C_ops.group_norm")
def group_norm(x: Node, weight: Any, bias: Any, epsilon: Any, groups: int, layout: str) -> Node:
    if layout != "NCHW":
        raise Unsupported("its channels are last")
    out = _standardized(reshape(x, [x.shape[0], groups, -1]), (2,), epsilon)[0]
    return _affine(reshape(out, x.shape), weight, bias, (-1,) + (1,) * (x.ndim - 2))


@stands_for("_C_ops.instance_norm")
def instance_norm(x: Node, weight: Any, bias: Any, epsilon: Any) -> Node:
    _require_alike(weight, bias)
    return group_norm(x, weight, bias, epsilon, x.shape[1], "NCHW")


def _require_alike(*parts: Node | None) -> None:
    if len({part is not None and part.learns for part in parts}) > 1:
        raise Unsupported("only one of its weight and its bias learns")  # in Paddle, neither does


def _affine(x: Node, weight: Node | None, bias: Node | None, shape: Any) -> Node:
    x = x if weight is None else x * reshape(weight, shape)
    return x if bias is None else x + reshape(bias, shape)


def gumbel_softmax(x: Node, uniform: Node, temperature: Any, hard: bool, axis: int) -> Node:
    """Paddle's gradient leaves the temperature out, and with `hard` it goes by the ones."""
    noisy = (detach(real(x)) - e.log(-e.log(uniform))) / temperature
    out = e.equal(noisy, amax(noisy, axis, True)) if hard else softmax(noisy, axis)
    return _Softmax(axis)(out, x)


@stands_for("nn.functional.normalize")
def normalize(x: Node, p: Any = 2, axis: int = 1, epsilon: Any = 1e-12) -> Node:
    if x.learns and epsilon > 1e-12:  # Paddle also adds it to the norm in the gradient
        raise Unsupported("it has an epsilon of its own")
    return x / e.maximum(norm(x, p, axis, True), epsilon)
