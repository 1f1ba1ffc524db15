"""A loop of its own for a large Map, in which values never leave the registers.

It takes some hundredths of a second to compile, and without sums gives the same bits as
map_kernels.py.
"""

import functools
import itertools
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from parl_dqn.compiler.cpu.formula_kernels import Math
from parl_dqn.compiler.cpu.machine_kernels import FLOAT, INT, integer_at, pointer
from parl_dqn.compiler.cpu.vector_kernels import (
    LANES,
    ZEROS,
    broadcast,
    first_lanes,
    folded,
    read,
    read_some,
    write,
    write_some,
)
from parl_dqn.compiler.ops.elementwise import FORMULAS
from parl_dqn.compiler.steps import Code

_numbers = itertools.count()


@functools.cache
def loop_of(code: Code, results: tuple[int, ...], sums: int, strides: tuple[int, ...]) -> Any:
    """The library that holds it, and its address. `strides` are the operands' along a row, 0 or 1.

    It takes a table with each operand's address and its rows' offsets, and the ends of the rows
    and of the columns.
    """
    with global_compiler_lock:
        name = f"parl_dqn_map_{next(_numbers)}"
        library = cpu_target.target_context.codegen().create_library(name)
        module = library.create_ir_module(name)
        function = ir.Function(module, ir.FunctionType(ir.IntType(1), [INT] * 5), name)
        builder = ir.IRBuilder(function.append_basic_block())
        _Loop(builder, code, results, sums, strides).write_rows(*function.args)
        builder.ret(ir.IntType(1)(1))
        library.add_ir_module(module)
        return library, library.get_pointer_to_function(name)


class _Loop:
    def __init__(
        self,
        builder: Any,
        code: Code,
        results: tuple[int, ...],
        sums: int,
        strides: tuple[int, ...],
    ) -> None:
        self.builder, self.code, self.results, self.strides = builder, code, results, strides
        self.inputs, self.first_sum = len(strides) - len(results), len(strides) - sums

    def write_rows(self, table: Any, top: Any, bottom: Any, left: Any, right: Any) -> None:
        build, operands = self.builder, range(len(self.strides))
        entry = functools.partial(integer_at, build)
        pairs = [(entry(table, INT(2 * i)), entry(table, INT(2 * i + 1))) for i in operands]
        rest = build.and_(build.sub(right, left), INT(LANES - 1))
        end = build.sub(right, rest)
        with cgutils.for_range_slice(build, top, bottom, INT(1)) as (row, _):
            starts = [build.add(at, build.mul(entry(rows, row), INT(4))) for at, rows in pairs]
            fixed = {i: pointer(build, starts[i], FLOAT) for i in operands if not self.strides[i]}
            held = {i: broadcast(build, build.load(x)) for i, x in fixed.items() if i < self.inputs}
            totals = {i: cgutils.alloca_once_value(build, ZEROS) for i in fixed if i not in held}
            with cgutils.for_range_slice(build, left, end, INT(LANES)) as (column, _):
                self.write_vector(starts, column, held, totals, None)
            with build.if_then(build.icmp_signed(">", rest, INT(0))):
                self.write_vector(starts, end, held, totals, rest)
            for i, total in totals.items():
                added = folded(build, build.load(total), build.fadd)
                build.store(build.fadd(build.load(fixed[i]), added), fixed[i])

    def write_vector(self, starts: Any, column: Any, held: Any, totals: Any, count: Any) -> None:
        """With a `count`, only so many lanes."""
        build, m = self.builder, Math(self.builder, contracts=self.first_sum < len(self.strides))
        places = [build.add(start, build.mul(column, INT(4))) for start in starts]

        def load(i: int) -> Any:
            if count is None:
                return read(build, places[i])
            return read_some(build, places[i], count, FLOAT(0))

        values = [m.of(held[i] if i in held else load(i)) for i in range(self.inputs)]
        for name, operands in self.code:
            values.append(FORMULAS[name](m, *(values[i] for i in operands)))
        for i, result in enumerate(self.results, self.inputs):
            value = values[result].value
            if i in totals:
                if count is not None:
                    value = build.select(first_lanes(build, count), value, ZEROS)
                build.store(build.fadd(build.load(totals[i]), value, flags=m.flags), totals[i])
                continue
            value = build.fadd(load(i), value) if i >= self.first_sum else value
            if count is None:
                write(build, places[i], value)
            else:
                write_some(build, places[i], value, count)
