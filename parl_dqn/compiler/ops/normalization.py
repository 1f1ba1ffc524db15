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

    axis: int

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


@dataclass(frozen=True)
class _Standardized(e.Same):
    """Its first argument: the second with mean 0 and variance 1, by the factor in the third."""

    axes: tuple[int, ...]

    def learns(self, *args: Node) -> bool:
        return args[1].learns

    def gradient(self, node: Node, g: Node) -> tuple[None, Node]:
        along = mean(g * node, self.axes, True)
        return None, node.args[2] * (g - mean(g, self.axes, True) - node * along)


@stands_for("nn.functional.layer_norm")
def layer_norm(
    x: Node, normalized_shape: Any, weight: Any = None, bias: Any = None, epsilon: Any = 1e-5
) -> Node:
    shape = whole(normalized_shape)
    if x.shape[-len(shape) :] != shape:
        raise Invalid(f"shape {x.shape} does not end in {shape}")
    axes = tuple(range(-len(shape), 0))
    centred = detach(real(x)) - mean(detach(x), axes, True)
    factor = 1 / e.sqrt(reduced("squares", centred, axes, True) / math.prod(shape) + epsilon)
    return _affine(_Standardized(axes)(centred * factor, x, factor), weight, bias, shape)


@stands_for("nn.functional.batch_norm")
def batch_norm(
    x: Node,
    running_mean: Node,
    running_var: Node,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.9,
    epsilon: Any = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: Any = None,
) -> Node:
    if training or use_global_stats is False:
        raise Unsupported("it changes its running statistics")
    if len({part is not None and part.learns for part in (weight, bias)}) > 1:
        raise Unsupported("only one of its weight and its bias learns")  # in Paddle, neither does
    shape = (-1,) + (1,) * (x.ndim - 2) * (data_format[1] == "C")
    centred = real(x) - reshape(detach(running_mean), shape)
    factor = 1 / e.sqrt(reshape(detach(running_var), shape) + epsilon)
    return _affine(centred * factor, weight, bias, shape)


def _affine(x: Node, weight: Node | None, bias: Node | None, shape: Any) -> Node:
    x = x if weight is None else x * reshape(weight, shape)
    return x if bias is None else x + reshape(bias, shape)


@stands_for("nn.functional.normalize")
def normalize(x: Node, p: Any = 2, axis: int = 1, epsilon: Any = 1e-12) -> Node:
    if x.learns and epsilon > 1e-12:  # Paddle also adds it to the norm in the gradient
        raise Unsupported("it has an epsilon of its own")
    return x / e.maximum(norm(x, p, axis, True), epsilon)
