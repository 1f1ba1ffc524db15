"""A Map step: its lines are run on one small block after another, within the level-1 cache."""

import numpy as np

from parl_dqn._common.jit import helper
from parl_dqn.compiler.cpu.formula_kernels import LINE_WIDTH, UNIT, apply_line
from parl_dqn.compiler.cpu.machine_kernels import floats, integers, octets, stack_room
from parl_dqn.compiler.cpu.vector_kernels import (
    LANES,
    load,
    load_octets,
    load_some,
    splat,
    store,
    store_some,
)

DENSE, SCALAR, STRIDED, OCTETS = range(4)
OPERAND_WIDTH = 4  # its kind, its address, the offsets of its rows, and the stride along them
MOST_SLOTS, SCRATCH_FLOATS = 400, 32768
_slots, _scratch = stack_room(16 * MOST_SLOTS), stack_room(4 * SCRATCH_FLOATS)


@helper
def run_map(task: int) -> None:
    """Slots are numbered: the inputs, the outputs, then values in between. Each has a block."""
    field = integers(task)
    start, stop, block, row_length, status = field[0], field[1], field[2], field[3], field[4]
    operands, inputs, outputs, slot_count = field[5], field[6], field[7], field[8]
    code, lines = field[9], field[10]
    if status and floats(status)[0]:
        return
    table, scratch, room = _slots(), _scratch(), 4 * (block + LANES)
    slots = integers(table)
    for i in range(slot_count):
        slots[2 * i], slots[2 * i + 1] = scratch + room * i, 4 * UNIT
    for i in range(inputs):
        operand = integers(operands + 8 * OPERAND_WIDTH * i)
        if operand[0] == SCALAR:
            for j in range(0, UNIT, LANES):
                store(slots[2 * i] + 4 * j, splat(floats(operand[1])[0]))
            slots[2 * i + 1] = 0

    for at in range(start, stop, block):
        count = min(block, stop - at)
        row, column = divmod(at, row_length)
        in_place = count % UNIT == 0  # else a last unit would reach outside the array
        for i in range(inputs + outputs):
            address = operands + 8 * OPERAND_WIDTH * i
            operand = integers(address)
            kind = operand[0]
            if kind == DENSE and in_place:
                slots[2 * i] = operand[1] + 4 * at
            elif kind == STRIDED and in_place and column + count <= row_length and operand[3] == 1:
                slots[2 * i] = operand[1] + 4 * (integers(operand[2])[row] + column)
            elif kind != SCALAR:
                slots[2 * i] = scratch + room * i
                if i < inputs:
                    _move(address, slots[2 * i], at, row, column, count, row_length, i < inputs)
        for line in range(lines):
            apply_line(code + 8 * LINE_WIDTH * line, table, (count + UNIT - 1) // UNIT)
        for i in range(inputs, inputs + outputs):
            address = operands + 8 * OPERAND_WIDTH * i
            if slots[2 * i] == scratch + room * i:
                _move(address, slots[2 * i], at, row, column, count, row_length, i < inputs)


@helper
def _move(
    operand: int,
    block: int,
    at: int,
    row: int,
    column: int,
    count: int,
    row_length: int,
    reading: bool,
) -> None:
    """Copies `count` elements from `at` on into a block, or out of it."""
    field = integers(operand)
    kind, address, rows, stride = field[0], field[1], integers(field[2]), field[3]
    if kind == DENSE:
        row, column, row_length = 0, at, at + count
    short_rows = column == 0 and count % row_length == 0 and 0 <= stride <= 1 and kind == STRIDED
    if reading and short_rows:  # as in most broadcasts, with nothing left to decide for each row
        last = (row_length - 1) // LANES * LANES
        for i in range(count // row_length):
            place, to = address + 4 * rows[row + i], block + 4 * row_length * i
            value = (
                load_some(place + 4 * last, row_length - last, 0.0)
                if stride
                else splat(floats(place)[0])
            )
            store(to + 4 * last, value)
            j = 0
            while j < last:
                store(to + 4 * j, load(place + 4 * j) if stride else value)
                j += LANES
        return
    while count:
        length = min(count, row_length - column)
        first = rows[row] + column * stride
        place = address + 4 * first
        if kind == OCTETS:
            whole = length // LANES * LANES if stride == 1 else 0
            for j in range(0, whole, LANES):
                store(block + 4 * j, load_octets(address + first + j))
            for j in range(whole, length):
                floats(block)[j] = np.float32(octets(address)[first + j * stride])
        elif reading and stride == 0:
            value = splat(floats(place)[0])
            for j in range(0, length, LANES):
                store(block + 4 * j, value)
        elif reading and stride == 1:
            for j in range(0, length, LANES):
                store(block + 4 * j, load_some(place + 4 * j, length - j, 0.0))
        elif reading:
            for j in range(length):
                floats(block)[j] = floats(place)[j * stride]
        elif stride == 1:
            for j in range(0, length, LANES):
                store_some(place + 4 * j, load(block + 4 * j), length - j)
        else:
            for j in range(length):
                floats(place)[j * stride] = floats(block)[j]
        block, count, row, column = block + 4 * length, count - length, row + 1, 0
