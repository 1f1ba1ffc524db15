"""The one matrix product that every layer, forward and backward, is written in.

A matrix is an address and two tables of offsets: element (i, j) lies at rows[i] + columns[j].
Transposes and the patches of a convolution are then only other tables, and are never copied out.
"""

import numpy as np

from parl_dqn._common.jit import helper
from parl_dqn.fused.vector_kernels import (
    DEPTH,
    LANES,
    TILE_ROWS,
    add_vectors,
    copy_vector,
    floats,
    integers,
    multiply_tile,
    stack_scratch,
)

ACCUMULATE, RELU, DENSE_ROWS = 1, 2, 4


@helper
def product(task: int) -> None:
    """c = relu?(a @ b + bias), or c += a @ b. `task` points at the fields unpacked below."""
    field = integers(task)
    a, a_rows, a_columns = field[0], field[1], field[2]
    b, b_rows, b_columns = field[3], field[4], field[5]
    c, c_rows, c_columns = field[6], field[7], field[8]
    height, inner, width, bias, flags = field[9], field[10], field[11], field[12], field[13]
    if height == 1 and flags & DENSE_ROWS:
        _row_product(task)
        return
    panel = stack_scratch()
    tile = panel + 4 * DEPTH * LANES
    start = tile + 4 * TILE_ROWS * LANES
    for k in range(0, inner, DEPTH):
        depth = min(DEPTH, inner - k)
        adding = k > 0 or flags & ACCUMULATE != 0
        floor = np.float32(0.0 if flags & RELU and k + depth == inner else -np.inf)
        for j in range(0, width, LANES):
            lanes = min(LANES, width - j)
            _pack(panel, b, b_rows + 8 * k, b_columns + 8 * j, depth, lanes)
            for lane in range(lanes):
                floats(start)[lane] = floats(bias)[j + lane] if bias else 0.0
            columns = integers(c_columns + 8 * j)
            whole_vector = _is_one_vector(c_columns + 8 * j, lanes)
            for i in range(0, height, TILE_ROWS):
                multiply_tile(a, a_rows + 8 * i, a_columns + 8 * k, panel, depth, tile)
                for row in range(min(TILE_ROWS, height - i)):
                    sums = tile + 4 * LANES * row
                    out = c + 4 * integers(c_rows)[i + row]
                    if whole_vector:
                        out += 4 * columns[0]
                        add_vectors(out, sums, out if adding else start, floor)
                        continue
                    for lane in range(lanes):
                        before = floats(out)[columns[lane]] if adding else floats(start)[lane]
                        value = before + floats(sums)[lane]
                        floats(out)[columns[lane]] = floor if value < floor else value


@helper
def _is_one_vector(columns: int, lanes: int) -> bool:
    offsets = integers(columns)
    adjacent = lanes == LANES
    for lane in range(1, lanes):
        adjacent &= offsets[lane] == offsets[0] + lane
    return adjacent


@helper
def _pack(panel: int, b: int, rows: int, columns: int, depth: int, lanes: int) -> None:
    """Copies a strip of `b` into adjacent vectors, so that the tile loop streams through it."""
    row_offsets, column_offsets = integers(rows), integers(columns)
    if _is_one_vector(columns, lanes):
        for k in range(depth):
            copy_vector(panel + 4 * LANES * k, b + 4 * (row_offsets[k] + column_offsets[0]))
        return
    out = floats(panel)
    if lanes < LANES:
        for index in range(depth * LANES):
            out[index] = 0.0
    for lane in range(lanes):
        column = floats(b + 4 * column_offsets[lane])
        for k in range(depth):
            out[LANES * k + lane] = column[row_offsets[k]]


@helper(fastmath={"contract"})
def _row_product(task: int) -> None:
    """One row, as in acting. Packing would not pay, and ReLU's zeros are skipped."""
    field = integers(task)
    a, a_columns = floats(field[0] + 4 * integers(field[1])[0]), integers(field[2])
    b, b_rows = field[3] + 4 * integers(field[5])[0], integers(field[4])
    out = floats(field[6] + 4 * (integers(field[7])[0] + integers(field[8])[0]))
    inner, width, bias, flags = field[10], field[11], field[12], field[13]
    if not flags & ACCUMULATE:
        for j in range(width):
            out[j] = floats(bias)[j] if bias else 0.0
    for k in range(inner):
        factor = a[a_columns[k]]
        if factor != 0:
            row = floats(b + 4 * b_rows[k])
            for j in range(width):
                out[j] += factor * row[j]
    if flags & RELU:
        for j in range(width):
            out[j] = 0.0 if out[j] < 0 else out[j]
