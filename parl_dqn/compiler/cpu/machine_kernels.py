"""What Numba cannot say by itself, in LLVM: pointers, the stack, atomics, and the CPU's modes.

All addresses are int64.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
FLOAT, INT, INT32, BYTE = ir.FloatType(), ir.IntType(64), ir.IntType(32), ir.IntType(8)
_X86 = "+sse2" in FEATURES
_FLUSH_TO_ZERO = 0x8040


def primitive(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes `generate(builder, *values)` callable from compiled code, with those Numba types."""

    def define(generate: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            given = zip(cgutils.unpack_tuple(builder, args[0]), signature.args[0], parameters)
            return generate(builder, *(context.cast(builder, *each) for each in given))

        def typed(typing_context: Any, *args: Any) -> Any:
            return result(types.StarArgTuple.from_types(args)), lower

        typed.__name__ = generate.__name__
        return intrinsic(typed)

    return define


def pointer(builder: Any, address: Any, pointee: Any) -> Any:
    return builder.inttoptr(address, pointee.as_pointer())


def integer_at(builder: Any, table: Any, index: Any) -> Any:
    return builder.load(builder.gep(pointer(builder, table, INT), [index]))


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@primitive(types.CPointer(types.float32), types.int64)
def floats(builder: Any, address: Any) -> Any:
    return pointer(builder, address, FLOAT)


@primitive(types.CPointer(types.int64), types.int64)
def integers(builder: Any, address: Any) -> Any:
    return pointer(builder, address, INT)


@primitive(types.CPointer(types.uint8), types.int64)
def octets(builder: Any, address: Any) -> Any:
    return pointer(builder, address, BYTE)


@primitive(types.boolean, *[types.int64] * 6)
def call_address(builder: Any, address: Any, *arguments: Any) -> Any:
    """Calls the C function there, which takes five numbers and gives a bool."""
    function = pointer(builder, address, ir.FunctionType(ir.IntType(1), [INT] * 5))
    return builder.call(function, arguments)


@primitive(types.float64, types.int64, types.int64)
def next_double(builder: Any, function: Any, state: Any) -> Any:
    """From a NumPy bit generator, by the two addresses in its `ctypes`."""
    return builder.call(
        pointer(builder, function, ir.FunctionType(ir.DoubleType(), [INT])), [state]
    )


def stack_room(size: int) -> Any:
    """A function that gives so many bytes on a cache line, until its caller returns."""

    def room(typing_context: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            with builder.goto_entry_block():
                start = builder.alloca(BYTE, size=size)
            start.align = 64
            return builder.ptrtoint(start, INT)

        return types.int64(), lower

    return intrinsic(room)


@primitive(types.int64, types.int64, types.int64)
def fetch_add(builder: Any, address: Any, amount: Any) -> Any:
    """Adds to a counter that threads share, and returns what it held before."""
    return builder.atomic_rmw("add", pointer(builder, address, INT), amount, "seq_cst")


@primitive(types.int64, types.int64)
def fetch(builder: Any, address: Any) -> Any:
    return builder.load_atomic(pointer(builder, address, INT), "acquire", 8)


@primitive(types.void, types.int64)
def prefetch(builder: Any, address: Any) -> None:
    """Asks for a line of memory, into the level-2 cache. Any address is safe."""
    line = pointer(builder, address, BYTE)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), line, INT32(0), INT32(2), INT32(1))


@primitive(types.int64, types.int64)
def set_float_mode(builder: Any, mode: Any) -> Any:
    """Sets this thread's mode and returns the old one. Mode -1 takes denormal numbers for zero.

    On x86 they are many times slower, and a dead unit's moments decay into them.
    """
    if not _X86:
        return mode
    cell = cgutils.alloca_once(builder, INT32)
    address = builder.bitcast(cell, BYTE.as_pointer())
    call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), address)
    old = builder.load(cell)
    flushing = builder.or_(old, INT32(_FLUSH_TO_ZERO))
    given = builder.trunc(mode, INT32)
    builder.store(builder.select(builder.icmp_signed("<", mode, INT(0)), flushing, given), cell)
    call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), address)
    return builder.zext(old, INT)
