"""A Numba type for 16 floats. LLVM maps it to whatever registers the machine has."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from parl_dqn.compiler.cpu.machine_kernels import BYTE, FLOAT, INT32, call, pointer, primitive
from parl_dqn.compiler.steps import LANES

VECTOR, WHOLE_VECTOR = ir.VectorType(FLOAT, LANES), ir.VectorType(INT32, LANES)
ZEROS = VECTOR([0.0] * LANES)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR)


_vector, _int = _VectorType("parl_dqn_vector"), types.int64


def broadcast(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, INT32(0))
    return builder.shuffle_vector(vector, vector, WHOLE_VECTOR([0] * LANES))


def read(builder: Any, address: Any) -> Any:
    return builder.load(pointer(builder, address, VECTOR), align=4)


def write(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, pointer(builder, address, VECTOR), align=4)


def add_product(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call(builder, "llvm.fmuladd.v16f32", VECTOR, a, b, c)


def first_lanes(builder: Any, count: Any) -> Any:
    counts = broadcast(builder, builder.trunc(count, INT32))
    return builder.icmp_signed("<", WHOLE_VECTOR(list(range(LANES))), counts)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    """A NaN in either wins."""
    wins = builder.or_(builder.fcmp_ordered(">", b, a), builder.fcmp_unordered("uno", b, b))
    return builder.select(wins, b, a)


def folded(builder: Any, value: Any, combine: Any) -> Any:
    for half in (8, 4, 2, 1):
        turn = WHOLE_VECTOR([lane ^ half for lane in range(LANES)])
        value = combine(value, builder.shuffle_vector(value, value, turn))
    return builder.extract_element(value, INT32(0))


load = primitive(_vector, _int)(read)
store = primitive(types.void, _int, _vector)(write)
splat = primitive(_vector, types.float32)(broadcast)
larger = primitive(_vector, _vector, _vector)(_larger)
multiply_add = primitive(_vector, _vector, _vector, _vector)(add_product)


def read_some(builder: Any, address: Any, count: Any, rest: Any) -> Any:
    """Touches only the first `count` floats. The other lanes are `rest`."""
    args = pointer(builder, address, VECTOR), INT32(4), first_lanes(builder, count)
    return call(builder, "llvm.masked.load.v16f32.p0", VECTOR, *args, broadcast(builder, rest))


def write_some(builder: Any, address: Any, value: Any, count: Any) -> None:
    with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES))) as (whole, part):
        with whole:  # a masked store is slow on some CPUs
            write(builder, address, value)
        with part:
            args = pointer(builder, address, VECTOR), INT32(4), first_lanes(builder, count)
            call(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), value, *args)


load_some = primitive(_vector, _int, _int, types.float32)(read_some)
store_some = primitive(types.void, _int, _vector, _int)(write_some)


@primitive(_vector, _int)
def load_octets(builder: Any, address: Any) -> Any:
    octets = builder.load(pointer(builder, address, ir.VectorType(BYTE, LANES)), align=1)
    return builder.uitofp(octets, VECTOR)


@primitive(_vector, _vector, _vector)
def plus(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b)


@primitive(_vector, _vector, _vector)
def minus(builder: Any, a: Any, b: Any) -> Any:
    return builder.fsub(a, b)


@primitive(_vector, _vector, _vector, _vector, _vector)
def if_greater(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@primitive(types.float32, _vector)
def lane_sum(builder: Any, value: Any) -> Any:
    return folded(builder, value, builder.fadd)


@primitive(types.float32, _vector)
def lane_max(builder: Any, value: Any) -> Any:
    return folded(builder, value, lambda a, b: _larger(builder, a, b))
