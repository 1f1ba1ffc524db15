"""Activation functions, with the gradients that Paddle gives at their corners."""

import math
from typing import Any

from parl_dqn.compiler.graph import Node, Unsupported, stands_for
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.arithmetic import real
from parl_dqn.compiler.ops.shapes import reshape


@stands_for("nn.functional.relu")
def relu(x: Node) -> Node:
    return e.relu(real(x))


@stands_for("tanh", "nn.functional.tanh")
def tanh(x: Node) -> Node:
    return e.tanh(real(x))


@stands_for("sigmoid", "nn.functional.sigmoid")
def sigmoid(x: Node) -> Node:
    return e.sigmoid(real(x))


@stands_for("nn.functional.leaky_relu")
def leaky_relu(x: Node, negative_slope: Any = 0.01) -> Node:
    return x * e.where(real(x) < 0, negative_slope, 1)


@stands_for("nn.functional.prelu")
def prelu(x: Node, weight: Node, data_format: str = "NCHW") -> Node:
    if weight.size > 1 and data_format[1] == "C":
        weight = reshape(weight, [-1] + [1] * (x.ndim - 2))
    return e.where(real(x) > 0, x, x * weight)


@stands_for("nn.functional.elu")
def elu(x: Node, alpha: Any = 1.0) -> Node:
    return e.where(real(x) > 0, x, alpha * (e.exp(e.where(x > 0, 0, x)) - 1))


@stands_for("nn.functional.celu")
def celu(x: Node, alpha: Any = 1.0) -> Node:
    if alpha <= 0:
        raise Unsupported("its alpha is not positive")
    return e.where(real(x) > 0, x, alpha * (e.exp(e.where(x > 0, 0, x) / alpha) - 1))


@stands_for("nn.functional.selu")
def selu(x: Node, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772) -> Node:
    return scale * elu(x, alpha)


@stands_for("nn.functional.gelu")
def gelu(x: Node, approximate: Any = False) -> Node:
    if approximate in (False, "none"):
        return 0.5 * real(x) * (1 + e.erf(x * math.sqrt(0.5)))
    return 0.5 * real(x) * (1 + e.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


@stands_for("nn.functional.silu", "nn.functional.swish")
def silu(x: Node) -> Node:
    return x * sigmoid(x)


@stands_for("nn.functional.softplus")
def softplus(x: Node, beta: Any = 1, threshold: Any = 20) -> Node:
    straight = real(x) * beta > threshold
    return e.where(straight, x, e.log1p(e.exp(e.where(straight, 0, x * beta))) / beta)


@stands_for("nn.functional.log_sigmoid")
def log_sigmoid(x: Node) -> Node:
    return -softplus(-x)


@stands_for("nn.functional.mish")
def mish(x: Node) -> Node:
    return x * e.tanh(softplus(x))


@stands_for("nn.functional.softsign")
def softsign(x: Node) -> Node:
    return x / (1 + e.absolute(real(x)))


@stands_for("nn.functional.hardtanh")
def hardtanh(x: Node, min: Any = -1.0, max: Any = 1.0) -> Node:
    if min > max:
        raise Unsupported("its limits are crossed")
    return e.where(real(x) <= min, min, e.where(x >= max, max, x))


@stands_for("nn.functional.relu6")
def relu6(x: Node) -> Node:
    return hardtanh(x, 0.0, 6.0)


@stands_for("nn.functional.hardsigmoid")
def hardsigmoid(x: Node, slope: Any = 0.1666667, offset: Any = 0.5) -> Node:
    return hardtanh(real(x) * slope + offset, 0.0, 1.0)


@stands_for("nn.functional.hardswish")
def hardswish(x: Node) -> Node:
    return x * relu6(x + 3) / 6
