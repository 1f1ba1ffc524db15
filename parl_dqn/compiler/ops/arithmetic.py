"""Paddle's arithmetic, comparisons and casts, with its rules for dtypes."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from parl_dqn.compiler.graph import FUNCTIONS, Invalid, Node, Unsupported, stands_for
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.memory import LARGEST, Within, constant, exact
from parl_dqn.compiler.ops.ties import TIES

_NUMERIC = "float32", "int32", "int64"


def real(x: Node) -> Node:
    if not isinstance(x, Node) or x.dtype not in ("float32", "number"):
        raise Unsupported(f"it is given {getattr(x, 'dtype', type(x).__name__)}, not float32")
    return x


def _is_bools(x: Any) -> bool:
    return isinstance(x, Node) and x.dtype == "bool"


def _fixed(value: Any, what: str) -> Any:
    if isinstance(value, Node) and value.learns:
        raise Unsupported(f"its {what} has a gradient")
    return value


def _common(x: Any, y: Any, allowed: tuple[str, ...] = _NUMERIC) -> tuple[Node, Node, str]:
    """Both as nodes, and the dtype of arithmetic on them."""
    tensors = [v.dtype for v in (x, y) if isinstance(v, Node) and v.dtype != "number"]
    dtype = tensors[0] if tensors else "number"
    if len(tensors) == 1 and dtype.startswith("int"):
        number = y if isinstance(x, Node) and x.dtype == dtype else x
        dtype = dtype if isinstance(number, int) else "float32"
    if tensors == ["bool"] and not all(type(v) is bool for v in (x, y) if not _is_bools(v)):
        raise Unsupported("it mixes a bool tensor with a number")
    mixed = len(set(tensors)) == 2 and (dtype != "float32" or "float64" in tensors)
    if mixed or dtype not in (*allowed, "number"):
        raise Unsupported(f"it is arithmetic on {' and '.join(tensors)}")
    x, y = (v if isinstance(v, Node) else constant(v, dtype) for v in (x, y))
    return x, y, dtype


def _binary(op: e.Elementwise, x: Any, y: Any) -> Node:
    x, y, dtype = _common(x, y)
    return exact(op(x, y, dtype=dtype))


def _comparison(op: e.Elementwise, swapped: bool, x: Any, y: Any) -> Node:
    x, y, _ = _common(x, y, (*_NUMERIC, "bool"))
    return op(y, x, dtype="bool") if swapped else op(x, y, dtype="bool")


def _unary(op: Callable[[Node], Node], x: Node) -> Node:
    return op(real(x))


for _name in ("add", "subtract", "multiply", "maximum", "minimum"):
    FUNCTIONS[_name] = partial(_binary, getattr(e, _name))
for _name in ("square", "sqrt", "exp", "log", "log1p", "sin", "cos", "erf", "floor", "sign"):
    FUNCTIONS[_name] = partial(_unary, getattr(e, _name))
FUNCTIONS.update(
    less_than=partial(_comparison, e.less, False),
    less_equal=partial(_comparison, e.less_equal, False),
    greater_than=partial(_comparison, e.less, True),
    greater_equal=partial(_comparison, e.less_equal, True),
    equal=partial(_comparison, e.equal, False),
    not_equal=lambda x, y: e.equal(_comparison(e.equal, False, x, y), 0, dtype="bool"),
    abs=partial(_unary, e.absolute),
    neg=lambda x: -x,
    ceil=lambda x: -e.floor(-real(x)),
    reciprocal=lambda x: 1 / real(x),
    rsqrt=lambda x: 1 / e.sqrt(real(x)),
    log2=lambda x: e.log(real(x)) / math.log(2),
    log10=lambda x: e.log(real(x)) / math.log(10),
    atan2=lambda x, y: e.atan2(real(x), real(y)),
    isnan=lambda x: e.equal(e.equal(real(x), x), 0, dtype="bool"),
    isinf=lambda x: e.equal(e.absolute(real(x)), math.inf, dtype="bool"),
    isfinite=lambda x: e.less(e.absolute(real(x)), math.inf, dtype="bool"),
    divide=lambda x, y: e.divide(real(x), real(y)),
    lerp=lambda x, y, weight: real(x) + _fixed(weight, "weight") * (y - x),
    add_n=lambda inputs: reduce(FUNCTIONS["add"], inputs),
    clone=lambda x: x,
)


@stands_for("Tensor.__truediv__")
def true_divide(x: Any, y: Any) -> Node:
    return e.divide(*_common(x, y)[:2])


@stands_for("remainder", "mod", "floor_mod")
def remainder(x: Any, y: Any) -> Node:
    x, y, dtype = _common(x, y)
    rest = Within()(e.remainder(x, y, dtype=dtype))
    return rest if TIES.remainder_learns else detach(rest)


@stands_for("floor_divide")
def floor_divide(x: Any, y: Any) -> Node:
    x, y, dtype = _common(x, y)
    x, y = _fixed(x, "dividend"), _fixed(y, "divisor")
    return Within()(e.floor(e.divide(e.subtract(x, e.remainder(x, y)), y) + 0.5, dtype=dtype))


@stands_for("round")
def rounded(x: Node) -> Node:
    below = e.floor(real(x))
    upward = e.remainder(below, 2) if TIES.rounds_to_even else e.less(0, x)
    part = detach(x - below)
    return below + detach(e.where(e.equal(part, 0.5), upward, e.less(0.5, part)))


@stands_for("expm1")
def expm1(x: Node) -> Node:
    half = e.tanh(e.clip(real(x), -1, 1) * 0.5)  # near 0, exp(x) - 1 loses its digits
    return e.where(e.absolute(x) < 0.5, 2 * half / (1 - half), e.exp(x) - 1)


@stands_for("nan_to_num")
def nan_to_num(x: Node, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Node:
    out = e.where(e.equal(real(x), math.inf), LARGEST if posinf is None else posinf, x)
    out = e.where(e.equal(x, -math.inf), -LARGEST if neginf is None else neginf, out)
    return e.where(e.equal(x, x), out, nan)


@stands_for("pow")
def power(x: Any, y: Any) -> Node:
    if isinstance(x, Node) and isinstance(y, int | float) and y in (0.5, 1, 2, 3):
        x = real(x)
        return {0.5: e.sqrt(x), 1: x, 2: e.square(x), 3: e.square(x) * x}[y]
    return e.power(*_common(x, y, ("float32",))[:2])


@stands_for("scale")
def scale(x: Node, scale: Any = 1.0, bias: Any = 0.0, bias_after_scale: bool = True) -> Node:
    return real(x) * scale + bias if bias_after_scale else (real(x) + bias) * scale


@stands_for("clip")
def clip(x: Node, min: Any = None, max: Any = None) -> Node:
    limits = [-math.inf if min is None else min, math.inf if max is None else max]
    if x.dtype.startswith("int") and all(isinstance(v, int | None) for v in (min, max)):
        return e.clip(x, *limits, dtype=x.dtype)
    if any(isinstance(v, Node) and (v.size > 1 or v.learns) for v in limits):
        raise Unsupported("its limits are not single numbers")
    return e.clip(real(x), *limits)


@stands_for("where")
def where(condition: Node, x: Any, y: Any) -> Node:
    if condition.dtype != "bool":
        raise Invalid("its condition is not bool")
    if type(x) is type(y) is int:
        x = constant(x, "int64")
    elif type(x) is type(y) is float and TIES.where_gives_float32:
        x = constant(x)
    x, y, dtype = _common(x, y, (*_NUMERIC, "bool"))
    if dtype == "number":
        raise Unsupported("its choices are two Python numbers, of which Paddle makes float64")
    return e.where(condition, x, y, dtype=dtype)


@stands_for("masked_fill")
def masked_fill(x: Node, mask: Node, value: Any) -> Node:
    return e.where(cast(mask, "bool"), _fixed(value, "value"), real(x))


@stands_for("logical_not")
def logical_not(x: Node) -> Node:
    return e.equal(x, 0, dtype="bool")


@stands_for("logical_and")
def logical_and(x: Node, y: Node) -> Node:
    return e.multiply(cast(x, "bool"), cast(y, "bool"), dtype="bool")


@stands_for("logical_or")
def logical_or(x: Node, y: Node) -> Node:
    return e.maximum(cast(x, "bool"), cast(y, "bool"), dtype="bool")


@stands_for("cast", "Tensor.astype")
def astype(x: Node, dtype: str) -> Node:
    if x.learns and dtype != "float32":  # Paddle hands it back through the cast, rounded
        raise Unsupported(f"it casts float32 to {dtype} with a gradient")
    return cast(x, dtype)


def cast(x: Node, dtype: str) -> Node:
    if dtype == x.dtype:
        return x
    if dtype not in (*_NUMERIC, "bool") or (x.dtype == "float64" and dtype != "float32"):
        raise Unsupported(f"it casts {x.dtype} to {dtype}")
    if dtype == "bool":
        return logical_not(logical_not(x))
    if x.dtype == "uint8":  # the one dtype that is not held as float32
        return e.copy(x, dtype=dtype)
    if x.dtype in ("float32", "number") and dtype != "float32":
        return exact(e.multiply(e.sign(x), e.floor(e.absolute(x)), dtype=dtype))
    return e.Same()(x, dtype=dtype)


@stands_for("Tensor.detach")
def detach(x: Node) -> Node:
    return e.Same()(x) if x.learns else x
