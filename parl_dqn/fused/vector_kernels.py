"""What Numba cannot say by itself, in LLVM: pointers, 16-float vectors and atomic counters.

LLVM maps the vectors to whatever registers the machine has. All addresses are int64.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# 6 x 16 sums fill 12 of AVX2's 16 registers, and leave just enough for the operands.
TILE_ROWS = 6
LANES = 16

DEPTH = 256  # rows of the right matrix in a panel: 16 KiB, half of a level-1 cache

_FLOAT, _INT, _LANE_INDEX = ir.FloatType(), ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)


def _pointer(builder: Any, address: Any, pointee: Any) -> Any:
    return builder.inttoptr(address, pointee.as_pointer())


def _load_vector(builder: Any, address: Any) -> Any:
    return builder.load(_pointer(builder, address, _VECTOR), align=4)


def _broadcast(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(_VECTOR(ir.Undefined), value, _LANE_INDEX(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_LANE_INDEX, LANES)([0] * LANES))


@intrinsic
def floats(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _pointer(builder, args[0], _FLOAT)

    return types.CPointer(types.float32)(types.int64), generate


@intrinsic
def integers(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _pointer(builder, args[0], _INT)

    return types.CPointer(types.int64)(types.int64), generate


@intrinsic
def octets(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _pointer(builder, args[0], ir.IntType(8))

    return types.CPointer(types.uint8)(types.int64), generate


@intrinsic
def stack_scratch(typing_context: Any) -> Any:
    """Room for a panel, a tile and one more vector, until the calling function returns."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(_VECTOR, size=DEPTH + TILE_ROWS + 1)
        room.align = 64
        return builder.ptrtoint(room, _INT)

    return types.int64(), generate


@intrinsic
def multiply_tile(
    typing_context: Any, a: Any, rows: Any, columns: Any, panel: Any, depth: Any, tile: Any
) -> Any:
    """tile[i, :] = sum over k < depth of a[rows[i] + columns[k]] * panel[k, :]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointees = (_FLOAT, _INT, _INT, _VECTOR, None, _VECTOR)
        a, rows, columns, panel, depth, tile = (
            arg if pointee is None else _pointer(builder, arg, pointee)
            for arg, pointee in zip(args, pointees)
        )
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
        )
        starts = [
            builder.gep(a, [builder.load(builder.gep(rows, [_INT(i)]))]) for i in range(TILE_ROWS)
        ]
        sums = [cgutils.alloca_once_value(builder, _VECTOR([0.0] * LANES)) for _ in starts]
        with cgutils.for_range(builder, depth) as loop:
            right = builder.load(builder.gep(panel, [loop.index]), align=4)
            column = builder.load(builder.gep(columns, [loop.index]))
            for start, total in zip(starts, sums):
                left = _broadcast(builder, builder.load(builder.gep(start, [column])))
                builder.store(builder.call(multiply_add, [left, right, builder.load(total)]), total)
        for i, total in enumerate(sums):
            builder.store(builder.load(total), builder.gep(tile, [_INT(i)]), align=4)

    return types.void(*[types.int64] * 6), generate


@intrinsic
def copy_vector(typing_context: Any, out: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(_load_vector(builder, args[1]), _pointer(builder, args[0], _VECTOR), align=4)

    return types.void(types.int64, types.int64), generate


@intrinsic
def add_vectors(typing_context: Any, out: Any, left: Any, right: Any, floor: Any) -> Any:
    """out = max(left + right, floor), with a NaN left as it is."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        total = builder.fadd(_load_vector(builder, args[1]), _load_vector(builder, args[2]))
        floor = _broadcast(builder, args[3])
        result = builder.select(builder.fcmp_ordered("<", total, floor), floor, total)
        builder.store(result, _pointer(builder, args[0], _VECTOR), align=4)

    return types.void(types.int64, types.int64, types.int64, types.float32), generate


@intrinsic
def fetch_add(typing_context: Any, address: Any, amount: Any) -> Any:
    """Adds to a counter that threads share, and returns what it held before."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", _pointer(builder, args[0], _INT), args[1], "seq_cst")

    return types.int64(types.int64, types.int64), generate
