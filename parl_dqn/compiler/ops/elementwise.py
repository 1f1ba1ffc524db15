"""The element-wise ops, each a formula and its gradient.

A formula is written on `m`, an executor's numbers: they have arithmetic and comparisons, and `m`
has where, abs, sqrt, floor, exp, log, tanh, sin, cos, pow and fmod. A gradient is written on nodes:
it gets the gradient by the result, the result, and the operands.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_dqn.compiler.graph import Invalid, Node, Op
from parl_dqn.compiler.ops.memory import constant
from parl_dqn.compiler.ops.ties import TIES
from parl_dqn.compiler.views import Shape

FORMULAS: dict[str, Callable[..., Any]] = {}
_GRADIENTS: dict[str, Callable[..., Sequence[Node | None]]] = {}


@dataclass(frozen=True)
class Elementwise(Op):
    """It is lowered together with its neighbours: see lowering.py."""

    name: str

    def __call__(self, *args: Any, dtype: str | None = None) -> Node:
        nodes = [arg if isinstance(arg, Node) else constant(arg) for arg in args]
        return super().__call__(*nodes, dtype=dtype or "float32")

    def shape(self, *args: Node) -> Shape:
        return common_shape(*(arg.shape for arg in args))

    def gradient(self, node: Node, g: Node) -> Sequence[Node | None]:
        if self.name not in _GRADIENTS:
            return [g * 0.0]  # flat, which to an optimizer is not the same as having no gradient
        return _GRADIENTS[self.name](g, node, *node.args)


@dataclass(frozen=True)
class Same(Op):
    """Its argument under another dtype, or cut off from gradients. It costs nothing."""

    def learns(self, *args: Node) -> bool:
        return False


@dataclass(frozen=True)
class Leaf(Same):
    """A weight's new value. Gradients by the weight end here."""

    trainable: bool

    def learns(self, *args: Node) -> bool:
        return self.trainable

    def gradient(self, node: Node, g: Node) -> list[None]:
        return [None]


def common_shape(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise Invalid(f"shapes {' and '.join(map(str, shapes))} do not broadcast") from None


def _op(name: str, formula: Callable[..., Any], gradient: Any = None) -> Elementwise:
    FORMULAS[name] = formula
    if gradient:
        _GRADIENTS[name] = gradient
    return Elementwise(name)


def _erf(m: Any, x: Any) -> Any:
    """Abramowitz and Stegun's 7.1.26, good to 1.5e-7."""
    t = 1 / (1 + 0.3275911 * m.abs(x))
    series = 1.421413741 + t * (-1.453152027 + t * 1.061405429)
    size = 1 - t * (0.254829592 + t * (-0.284496736 + t * series)) * m.exp(0 - x * x)
    return m.where(x < 0, 0 - size, size)


def _log1p(m: Any, x: Any) -> Any:
    rounded = 1 + x
    near = m.where(rounded == 1, x, m.log(rounded) * (x / (rounded - 1)))
    return m.where(x > 1e10, m.log(x), near)


def _atan2(m: Any, y: Any, x: Any) -> Any:
    """The angle to the nearer axis is halved twice, after which a short series will do."""
    steep = m.abs(x) < m.abs(y)
    small, large = m.abs(m.where(steep, x, y)), m.abs(m.where(steep, y, x))
    t = m.where(small == 0, small, small / large)
    for _ in range(2):
        t = t / (1 + m.sqrt(1 + t * t))
    s = t * t
    angle = 4 * t * (1 + s * (-1 / 3 + s * (1 / 5 + s * (-1 / 7 + s / 9))))
    angle = m.where(steep, math.pi / 2 - angle, angle)
    angle = m.where(x + 1 / x < 0, math.pi - angle, angle)  # which is also true of -0
    return m.where(y + 1 / y < 0, 0 - angle, angle)


def _remainder(m: Any, x: Any, y: Any) -> Any:
    rest = m.fmod(x, y)
    return m.where(rest * y < 0, rest + y, rest)


def _shared(g: Node, first: Node, second: Node) -> tuple[Node, Node]:
    """For the one of two that is taken where first < second."""
    share = where(equal(first, second), TIES.first_of_two, less(first, second))
    return g * share, g * (1 - share)


def _clip(m: Any, x: Any, low: Any, high: Any) -> Any:
    """In this form, each half is one instruction."""
    capped = m.where(x > high, high, x)
    return m.where(capped < low, low, capped)


def _clip_gradient(g: Node, y: Node, x: Node, low: Node, high: Node) -> list[Node]:
    return [where(equal(x, y) if TIES.clip_passes else less(low, x) * less(x, high), g, 0)]


def _power_gradient(g: Node, y: Node, x: Node, p: Node) -> tuple[Node, Node]:
    return where(p, g * p * power(x, p - 1), 0), g * y * log(x)


copy = _op("copy", lambda m, x: x, lambda g, y, x: [g])
add = _op("add", lambda m, a, b: a + b, lambda g, y, a, b: (g, g))
subtract = _op("subtract", lambda m, a, b: a - b, lambda g, y, a, b: (g, -g))
multiply = _op("multiply", lambda m, a, b: a * b, lambda g, y, a, b: (g * b, g * a))
divide = _op("divide", lambda m, a, b: a / b, lambda g, y, a, b: (g / b, -g * y / b))
power = _op("power", lambda m, x, p: m.pow(x, p), _power_gradient)
square = _op("square", lambda m, x: x * x, lambda g, y, x: [g * x * 2])
sqrt = _op("sqrt", lambda m, x: m.sqrt(x), lambda g, y, x: [g * 0.5 / y])
exp = _op("exp", lambda m, x: m.exp(x), lambda g, y, x: [g * y])
log = _op("log", lambda m, x: m.log(x), lambda g, y, x: [g / x])
log1p = _op("log1p", _log1p, lambda g, y, x: [g / (x + 1)])
sin = _op("sin", lambda m, x: m.sin(x), lambda g, y, x: [g * cos(x)])
cos: Elementwise = _op("cos", lambda m, x: m.cos(x), lambda g, y, x: [-g * sin(x)])
tanh = _op("tanh", lambda m, x: m.tanh(x), lambda g, y, x: [g * (1 - square(y))])
sigmoid = _op("sigmoid", lambda m, x: 1 / (1 + m.exp(0 - x)), lambda g, y, x: [g * y * (1 - y)])
erf = _op("erf", _erf, lambda g, y, x: [g * exp(-square(x)) * (2 / math.sqrt(math.pi))])
atan2 = _op("atan2", _atan2, lambda g, _, y, x: (g * x / (x * x + y * y), -g * y / (x * x + y * y)))
remainder = _op("remainder", _remainder, lambda g, r, x, y: (g, -g * floor((x - r) / y + 0.5)))
floor: Elementwise = _op("floor", lambda m, x: m.floor(x))
sign = _op("sign", lambda m, x: m.where(x > 0, 1, m.where(x < 0, -1, x)))
absolute = _op("abs", lambda m, x: m.abs(x), lambda g, y, x: [g * sign(x)])

less = _op("less", lambda m, a, b: m.where(a < b, 1, 0))
less_equal = _op("less_equal", lambda m, a, b: m.where(a <= b, 1, 0))
equal = _op("equal", lambda m, a, b: m.where(a == b, 1, 0))
where: Elementwise = _op(
    "where",
    lambda m, c, a, b: m.where(c == 0, b, a),
    lambda g, y, c, a, b: (None, where(c, g, 0), where(c, 0, g)),
)

# These hand a NaN on, so that it reaches a check.
relu = _op("relu", lambda m, x: m.where(x < 0, 0, x), lambda g, y, x: [where(y, g, 0)])
maximum = _op(
    "maximum",
    lambda m, a, b: m.where(a < b, b, m.where(b == b, a, b)),
    lambda g, y, a, b: _shared(g, b, a),
)
minimum = _op(
    "minimum",
    lambda m, a, b: m.where(b < a, b, m.where(b == b, a, b)),
    lambda g, y, a, b: _shared(g, a, b),
)
clip = _op("clip", _clip, _clip_gradient)

# The optimizers' formulas, each one pass over the weights in place of several.
blend = _op("blend", lambda m, a, x, b, y: a * x + b * y)
adam_step = _op(
    "adam_step", lambda m, w, rate, mean, square, least: w - rate * mean / (m.sqrt(square) + least)
)
