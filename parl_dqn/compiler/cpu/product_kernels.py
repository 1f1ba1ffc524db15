"""The one matrix product that every layer, forward and backward, is written in.

A matrix is an address and two tables of offsets: element (i, j) lies at rows[i] + columns[j].
Transposes and the patches of a convolution are then only other tables, and are never copied out.
"""

import numpy as np

from parl_dqn._common.jit import helper
from parl_dqn.compiler.cpu.machine_kernels import floats, integers, prefetch, stack_room
from parl_dqn.compiler.cpu.tile_kernels import (
    ANYHOW,
    ROWS_ADJACENT,
    TILE_COLUMNS,
    TILE_ROWS,
    narrow_tile,
    transpose_block,
    wide_tile,
)
from parl_dqn.compiler.cpu.vector_kernels import (
    LANES,
    if_greater,
    load,
    load_some,
    multiply_add,
    plus,
    splat,
    store,
    store_some,
)

RELU, ONE_ROW, PACKED = 1, 2, 4  # the last: the right matrix is a panel already
DEPTH = 5120 // TILE_COLUMNS  # rows of the right matrix in a panel: 20 KiB of the level-1 cache
_TERMS_AT_ONCE = 256
_panel, _tile = stack_room(4 * DEPTH * TILE_COLUMNS), stack_room(4 * TILE_ROWS * TILE_COLUMNS)
_vectors, _offsets = stack_room(8 * TILE_COLUMNS), stack_room(8 * (TILE_ROWS + TILE_COLUMNS))
_terms = stack_room(16 * (_TERMS_AT_ONCE + 4))


@helper
def run_product(task: int) -> None:
    """c = relu?(a @ b + bias). With `zeroed`, that many floats are cleared, and c is added to."""
    field = integers(task)
    a, a_rows, a_columns = field[0], field[1], field[2]
    b, b_rows, b_columns = field[3], field[4], field[5]
    c, c_rows, c_columns = field[6], field[7], field[8]
    height, inner, width, bias, flags = field[9], field[10], field[11], field[12], field[13]
    zeroed, step, form = field[14], field[15], field[16]
    if flags & ONE_ROW:
        _row_product(task)
        return
    for line in range(field[17], field[18], 64):  # in order, which memory serves fastest
        prefetch(line)
    for i in range(0, zeroed, LANES):
        store_some(c + 4 * (integers(c_rows)[0] + i), splat(0.0), zeroed - i)
    # A tile at the edge of c is first written to `tile`, as a matrix of its own.
    tile, tile_rows, biases = _tile(), _offsets(), _vectors()
    tile_columns, zeros = tile_rows + 8 * TILE_ROWS, biases + 4 * TILE_COLUMNS
    for row in range(TILE_ROWS):
        integers(tile_rows)[row] = row * TILE_COLUMNS
    for v in range(0, TILE_COLUMNS, LANES):
        integers(tile_columns)[v] = v
        store(zeros + 4 * v, splat(0.0))

    for k in range(0, inner, step):
        depth = min(step, inner - k)
        start = 0 if k > 0 or zeroed > 0 else biases
        floor = np.float32(0.0 if flags & RELU and k + depth == inner else -np.inf)
        for j in range(0, width, TILE_COLUMNS):
            span, whole = LANES if width - j <= LANES else TILE_COLUMNS, True
            panel = b + 4 * integers(b_rows)[k] if flags & PACKED else _panel()
            for v in range(0, span, LANES):
                lanes, columns = min(LANES, width - j - v), 8 * (j + v)
                if not flags & PACKED:
                    _pack(panel + 4 * v, span, b, b_rows + 8 * k, b_columns + columns, depth, lanes)
                store(biases + 4 * v, load_some(bias + 4 * (j + v), lanes if bias else 0, 0.0))
                whole &= lanes == LANES and (not zeroed or _adjacent(c_columns + columns, LANES))
            for i in range(0, height, TILE_ROWS):
                left = a, a_rows + 8 * i, a_columns + 8 * k
                out, first, least = (c, c_rows + 8 * i, c_columns + 8 * j), start, floor
                at_edge = not whole or height - i < TILE_ROWS
                if at_edge:
                    out, first, least = (tile, tile_rows, tile_columns), zeros, np.float32(-np.inf)
                shape = ANYHOW if form == ROWS_ADJACENT and height - i < TILE_ROWS else form
                if span == LANES:
                    narrow_tile(shape, depth, first, *left, panel, *out, least)
                else:
                    wide_tile(shape, depth, first, *left, panel, *out, least)
                if at_edge:
                    sizes = min(TILE_ROWS, height - i), min(span, width - j)
                    _finish_edge(tile, c, c_rows + 8 * i, c_columns + 8 * j, *sizes, start, floor)


@helper
def _finish_edge(
    tile: int, c: int, rows: int, columns: int, height: int, width: int, start: int, floor: float
) -> None:
    for v in range(0, width, LANES):
        lanes = min(LANES, width - v)
        adjacent = _adjacent(columns + 8 * v, lanes)
        for row in range(height):
            sums, out = tile + 4 * (TILE_COLUMNS * row + v), c + 4 * integers(rows)[row]
            if adjacent:
                out += 4 * integers(columns)[v]
                total = plus(
                    load(sums), load(start + 4 * v) if start else load_some(out, lanes, 0.0)
                )
                store_some(out, if_greater(splat(floor), total, splat(floor), total), lanes)
            else:  # only overlapping patches are so, and they are always added to
                for lane in range(lanes):
                    floats(out)[integers(columns)[v + lane]] += floats(sums)[lane]


@helper(inline="always")
def _adjacent(table: int, count: int) -> bool:
    offsets, adjacent = integers(table), True
    for i in range(1, count):
        adjacent &= offsets[i] == offsets[0] + i
    return adjacent


@helper
def _pack(panel: int, span: int, b: int, rows: int, columns: int, depth: int, lanes: int) -> None:
    """Copies a strip of `b` into vectors `span` floats apart, for the tile to stream through."""
    row_offsets, column_offsets = integers(rows), integers(columns)
    if _adjacent(columns, lanes):
        first = b + 4 * column_offsets[0]
        for k in range(depth):
            store(panel + 4 * span * k, load_some(first + 4 * row_offsets[k], lanes, 0.0))
        return
    for first in range(0, depth, LANES):
        if depth - first >= LANES and _adjacent(rows + 8 * first, LANES):
            transpose_block(b + 4 * row_offsets[first], columns, panel + 4 * span * first, 4 * span)
            continue
        for k in range(first, min(depth, first + LANES)):
            store(panel + 4 * span * k, splat(0.0))
            for lane in range(lanes):
                floats(panel)[span * k + lane] = floats(b)[row_offsets[k] + column_offsets[lane]]


@helper
def _row_product(task: int) -> None:
    """One row, as in acting. Packing would not pay, and the rows for ReLU's zeros go unread."""
    field = integers(task)
    a, a_columns = floats(field[0] + 4 * integers(field[1])[0]), integers(field[2])
    b, b_rows = field[3] + 4 * integers(field[5])[0], integers(field[4])
    out = field[6] + 4 * (integers(field[7])[0] + integers(field[8])[0])
    inner, width, bias, flags = field[10], field[11], field[12], field[13]
    room = _terms()
    rows, factors = integers(room), floats(room + 8 * (_TERMS_AT_ONCE + 4))
    for j in range(width):
        floats(out)[j] = floats(bias)[j] if bias else 0.0
    for first in range(0, inner, _TERMS_AT_ONCE):
        count = 0
        for k in range(first, min(inner, first + _TERMS_AT_ONCE)):
            rows[count], factors[count] = b + 4 * b_rows[k], a[a_columns[k]]
            count += factors[count] != 0
        for k in range(count, count + 3):
            rows[k], factors[k] = rows[0], 0.0
        for k in range(0, count, 4):
            for j in range(0, width, LANES):
                total = load_some(out + 4 * j, width - j, 0.0)
                for term in range(k, k + 4):
                    row = load_some(rows[term] + 4 * j, width - j, 0.0)
                    total = multiply_add(splat(factors[term]), row, total)
                store_some(out + 4 * j, total, width - j)
    if flags & RELU:
        for j in range(width):
            floats(out)[j] = 0.0 if floats(out)[j] < 0 else floats(out)[j]
