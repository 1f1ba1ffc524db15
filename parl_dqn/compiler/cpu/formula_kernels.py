"""The formulas of ops/elementwise.py, written out as LLVM loops over vectors."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils

from parl_dqn.compiler.cpu.machine_kernels import INT, call, integer_at, primitive
from parl_dqn.compiler.cpu.vector_kernels import LANES, VECTOR, WHOLE_VECTOR, read, write
from parl_dqn.compiler.ops.elementwise import FORMULAS

OPCODES = {name: opcode for opcode, name in enumerate(FORMULAS)}
UNIT = 4 * LANES  # floats in one turn of a loop
LINE_WIDTH = 7  # the opcode, the slot of the result, and those of up to 5 operands

# ln 2 in two parts, the first so short that a whole multiple of it is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH


def _arithmetic(name: str, reflected: bool = False) -> Callable[[Any, Any], "Lanes"]:
    def method(self: "Lanes", other: Any) -> "Lanes":
        operands = self.value, self.m.vector(other)
        build = getattr(self.m.builder, name)
        return self.m.of(build(*operands[:: -1 if reflected else 1], flags=self.m.flags))

    return method


def _comparison(symbol: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: self.m.builder.fcmp_ordered(symbol, self.value, self.m.vector(other))


class Lanes:
    """A vector in the code being written."""

    def __init__(self, m: "Math", value: Any) -> None:
        self.m, self.value = m, value

    __add__, __radd__ = _arithmetic("fadd"), _arithmetic("fadd", True)
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", True)
    __mul__, __rmul__ = _arithmetic("fmul"), _arithmetic("fmul", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", True)
    __lt__, __le__, __gt__ = _comparison("<"), _comparison("<="), _comparison(">")
    __eq__ = _comparison("==")  # type: ignore[assignment]


def _intrinsic(name: str) -> Callable[..., Lanes]:
    return lambda m, *x: m.of(call(m.builder, f"llvm.{name}.v16f32", VECTOR, *map(m.vector, x)))


class Math:
    """The `m` of a formula. LLVM would call libm lane by lane for exp, log and tanh."""

    abs, sqrt, floor = _intrinsic("fabs"), _intrinsic("sqrt"), _intrinsic("floor")
    sin, cos, pow = _intrinsic("sin"), _intrinsic("cos"), _intrinsic("pow")
    multiply_add = _intrinsic("fmuladd")

    def __init__(self, builder: Any, contracts: bool = False) -> None:
        """With `contracts`, a product and the sum after it may be rounded only once."""
        self.builder, self.flags = builder, ("contract",) * contracts

    def of(self, value: Any) -> Lanes:
        return Lanes(self, value)

    def vector(self, x: Any) -> Any:
        return x.value if isinstance(x, Lanes) else VECTOR([float(x)] * LANES)

    def where(self, condition: Any, then: Any, otherwise: Any) -> Lanes:
        return self.of(self.builder.select(condition, self.vector(then), self.vector(otherwise)))

    def fmod(self, x: Lanes, y: Lanes) -> Lanes:
        return self.of(self.builder.frem(x.value, y.value))

    def exp(self, x: Lanes) -> Lanes:
        """2**n * exp(r), with r within half of ln 2."""
        build = self.builder
        bounded = self.where(x > -87, self.where(x < 89, x, 89), -87)
        n = self.floor(self.multiply_add(bounded, 1 / math.log(2), 0.5))
        r = self.multiply_add(n, -_LN2_LOW, self.multiply_add(n, -_LN2_HIGH, bounded))
        # The last doubling is apart, since 2**128 is no float.
        series = self._polynomial(r, [2 / math.factorial(k) for k in range(8)])
        exponent = build.add(build.fptosi(n.value, WHOLE_VECTOR), _whole(126))
        scale = self.of(build.bitcast(build.shl(exponent, _whole(23)), VECTOR))
        return self.where(x > -86, series * scale, self.where(x == x, 0, x))

    def log(self, x: Lanes) -> Lanes:
        """n ln 2 + 2 atanh((f - 1) / (f + 1)), for x = 2**n * f with f near 1."""
        build = self.builder
        bits = build.bitcast(x.value, WHOLE_VECTOR)
        exponent = build.ashr(build.sub(bits, _whole(0x3F3504F3)), _whole(23))  # sqrt(1/2)'s bits
        f = self.of(build.bitcast(build.sub(bits, build.shl(exponent, _whole(23))), VECTOR))
        n, s = self.of(build.sitofp(exponent, VECTOR)), (f - 1) / (f + 1)
        near = s * self._polynomial(s * s, [2 / k for k in range(1, 11, 2)])
        value = self.multiply_add(n, _LN2_HIGH, self.multiply_add(n, _LN2_LOW, near))
        other = self.where(x == 0, -math.inf, math.nan)
        return self.where(x > 0, self.where(x == math.inf, x, value), other)

    def tanh(self, x: Lanes) -> Lanes:
        near = x * self._polynomial(x * x, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835])
        return self.where(self.abs(x) < 0.3, near, 1 - 2 / (self.exp(x + x) + 1))

    def _polynomial(self, x: Lanes, coefficients: list[float]) -> Lanes:
        value = self.of(self.vector(coefficients[-1]))
        for coefficient in coefficients[-2::-1]:
            value = self.multiply_add(value, x, coefficient)
        return value


def _whole(value: int) -> Any:
    return WHOLE_VECTOR([value] * LANES)


@primitive(types.void, types.int64, types.int64, types.int64)
def apply_line(builder: Any, line: Any, slots: Any, units: Any) -> None:
    """Runs one line on so many units. A slot is an address, and the bytes to the next unit."""
    field = partial(integer_at, builder)

    def slot(position: int) -> tuple[Any, Any]:
        at = builder.mul(field(line, INT(position)), INT(2))
        return field(slots, at), field(slots, builder.add(at, INT(1)))

    done = builder.append_basic_block()
    switch = builder.switch(field(line, INT(0)), done)
    for name, formula in FORMULAS.items():
        switch.add_case(OPCODES[name], case := builder.append_basic_block())
        builder.position_at_end(case)
        places = [slot(1 + i) for i in range(len(inspect.signature(formula).parameters))]
        with cgutils.for_range(builder, units) as loop:
            starts = [builder.add(at, builder.mul(step, loop.index)) for at, step in places]
            m = Math(builder)
            for skip in range(0, 4 * UNIT, 4 * LANES):
                out, *operands = (builder.add(start, INT(skip)) for start in starts)
                write(builder, out, formula(m, *(m.of(read(builder, x)) for x in operands)).value)
        builder.branch(done)
    builder.position_at_end(done)
