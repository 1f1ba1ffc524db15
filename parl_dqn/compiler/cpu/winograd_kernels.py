"""A Tiles step. A few tiles at a time are transformed, multiplied and turned back, in the cache.

An image is an address, its height and width, and the bytes to the next sample, row and pixel.
"""

from typing import Any

import numpy as np

from parl_dqn._common.jit import helper
from parl_dqn.compiler.cpu.machine_kernels import integers, prefetch, stack_room
from parl_dqn.compiler.cpu.tile_kernels import BLOCK_ROWS, narrow_block, wide_block
from parl_dqn.compiler.cpu.vector_kernels import (
    LANES,
    if_greater,
    load,
    minus,
    multiply_add,
    plus,
    splat,
    store,
)

SCRATCH_FLOATS = 1 << 16
_scratch = stack_room(4 * SCRATCH_FLOATS)
_tile, _edge = stack_room(4 * 36 * LANES), stack_room(4 * 36 * LANES)
_VECTOR = 4 * LANES


@helper
def run_tiles(task: int) -> None:
    """`shared` is what all of a step's tasks have in common: see `_tiles` in tasks.py."""
    own = integers(task)
    first, stop, filters, shared = own[0], own[1], own[2], own[3]
    field, x, y = integers(shared), shared + 8 * 12, shared + 8 * 18
    backward, size, top, left, at_once = field[0], field[1], field[2], field[3], field[4]
    channels, count, span, bias = field[5], field[6], field[7], field[8]
    floor = splat(np.float32(0.0 if field[9] else -np.inf))
    down, across = field[10], field[11]
    # A vector between the planes keeps them from falling on one set of the cache.
    x_plane, y_plane = 4 * at_once * channels + _VECTOR, 4 * at_once * span + _VECTOR
    xs = _scratch()
    ys = xs + 36 * x_plane
    x_ahead, y_ahead = _row_of(x, first, shared, 0), _row_of(y, first, shared, 0)
    for start in range(first, stop, at_once):
        tiles, last = min(at_once, stop - start), min(start + 2 * at_once, stop) - 1
        # The images' next rows are fetched while the products leave memory idle.
        x_lines = (_row_of(x, last, shared, 6 - top) - x_ahead) // (36 * 64) + 1
        y_lines = (_row_of(y, last, shared, size) - y_ahead) // (36 * 64) + 1
        for t in range(tiles):
            n, row, column = _place(start + t, down, across, size)
            for c in range(0, 4 * channels, _VECTOR):
                _transform_input(x, n, row - top, column - left, c, xs + 4 * channels * t, x_plane)
        for j in range(0, count, span):
            for t in range(tiles if backward else 0):
                n, row, column = _place(start + t, down, across, size)
                for c in range(0, 4 * span, _VECTOR):
                    out = ys + 4 * span * t + c
                    _spread_gradient(y, n, row, column, 4 * j + c, size, out, y_plane)
            for p in range(36):  # one product for each place in a tile
                if j == 0:
                    x_ahead, y_ahead = _fetch(x_ahead, x_lines), _fetch(y_ahead, y_lines)
                sides = xs + p * x_plane, ys + p * y_plane, filters + 4 * (p * channels * count + j)
                _products(shared, start > first, tiles, sides[0], sides[1], sides[2])
            for t in range(0 if backward else tiles):
                n, row, column = _place(start + t, down, across, size)
                for c in range(0, 4 * span, _VECTOR):
                    shift = load(bias + 4 * j + c) if bias else splat(0.0)
                    given = ys + 4 * span * t + c
                    _gather_result(y, n, row, column, 4 * j + c, size, given, y_plane, shift, floor)


@helper(inline="always")
def _place(tile: int, down: int, across: int, size: int) -> tuple[int, int, int]:
    return tile // (down * across), tile // across % down * size, tile % across * size


@helper(inline="always")
def _row_of(image: int, tile: int, shared: int, below: int) -> int:
    field, own = integers(shared), integers(image)
    n, row, _ = _place(tile, field[10], field[11], field[1])
    return own[0] + n * own[3] + (row + below) * own[4]


@helper(inline="always")
def _fetch(at: int, lines: int) -> int:
    for line in range(lines):
        prefetch(at + 64 * line)
    return at + 64 * max(lines, 0)


@helper(inline="always")
def _products(shared: int, adds: bool, tiles: int, xs: int, ys: int, filters: int) -> None:
    """ys = xs @ filters; or backward, filters (+)= xs.T @ ys."""
    field = integers(shared)
    channels, span, x_row, filter_row = field[5], field[7], 4 * field[5], 4 * field[6]
    if field[0]:
        for i in range(0, channels, BLOCK_ROWS):
            out = filters + i * filter_row
            _multiply(span, adds, tiles, xs + 4 * i, 4, x_row, ys, 4 * span, out, filter_row)
    else:
        for i in range(0, tiles, BLOCK_ROWS):
            left, out = xs + i * x_row, ys + i * 4 * span
            _multiply(span, False, channels, left, x_row, 4, filters, filter_row, out, 4 * span)


@helper
def _multiply(span: int, *args: int) -> None:
    if span == LANES:
        narrow_block(*args)
    else:
        wide_block(*args)


@helper(inline="always")
def _times(factor: float, x: Any, y: Any) -> Any:
    return multiply_add(splat(np.float32(factor)), x, y)


@helper(inline="always")
def _six_to_six(at: int, step: int, out: int, out_step: int) -> None:
    d0, d1, d2 = load(at), load(at + step), load(at + 2 * step)
    d3, d4, d5 = load(at + 3 * step), load(at + 4 * step), load(at + 5 * step)
    even, odd, near, far = _times(-4, d2, d4), _times(-4, d1, d3), minus(d4, d2), minus(d3, d1)
    store(out, _times(4, d0, _times(-5, d2, d4)))
    store(out + out_step, plus(even, odd))
    store(out + 2 * out_step, minus(even, odd))
    store(out + 3 * out_step, _times(2, far, near))
    store(out + 4 * out_step, _times(-2, far, near))
    store(out + 5 * out_step, _times(4, d1, _times(-5, d3, d5)))


@helper(inline="always")
def _square_of(image: int, n: int, row: int, column: int, c: int, size: int, edge: int) -> Any:
    """Where it lies, and the bytes to its next row and pixel. One over the edge is copied."""
    field = integers(image)
    height, width, down, along = field[1], field[2], field[4], field[5]
    at = field[0] + n * field[3] + row * down + column * along + c
    if row >= 0 and column >= 0 and row + size <= height and column + size <= width:
        return at, down, along
    for i in range(size):
        for j in range(size):
            inside = 0 <= row + i < height and 0 <= column + j < width
            value = load(at + i * down + j * along) if inside else splat(0.0)
            store(edge + _VECTOR * (6 * i + j), value)
    return edge, 6 * _VECTOR, _VECTOR


@helper
def _transform_input(
    image: int, n: int, row: int, column: int, c: int, out: int, plane: int
) -> None:
    at, down, along = _square_of(image, n, row, column, c, 6, _edge())
    tile = _tile()
    for i in range(6):
        _six_to_six(at + i * down, along, tile + 6 * _VECTOR * i, _VECTOR)
    for j in range(6):
        _six_to_six(tile + _VECTOR * j, 6 * _VECTOR, out + c + j * plane, 6 * plane)


@helper(inline="always")
def _six_to_few(at: int, step: int, out: int, out_step: int, size: int) -> None:
    m1, m2, m3, m4 = load(at + step), load(at + 2 * step), load(at + 3 * step), load(at + 4 * step)
    ones, twos, odd_ones, odd_twos = plus(m1, m2), plus(m3, m4), minus(m1, m2), minus(m3, m4)
    store(out, plus(plus(load(at), ones), twos))
    last = _times(2, odd_twos, odd_ones)
    if size > 2:
        store(out + out_step, last)
        last = _times(4, twos, ones)
    if size > 3:
        store(out + 2 * out_step, last)
        last = _times(8, odd_twos, odd_ones)
    store(out + (size - 1) * out_step, plus(last, load(at + 5 * step)))


@helper
def _gather_result(
    image: int,
    n: int,
    row: int,
    column: int,
    c: int,
    size: int,
    given: int,
    plane: int,
    shift: Any,
    floor: Any,
) -> None:
    field, tile, line = integers(image), _tile(), _edge()
    for j in range(6):
        _six_to_few(given + j * plane, 6 * plane, tile + _VECTOR * j, 6 * _VECTOR, size)
    at = field[0] + n * field[3] + row * field[4] + column * field[5] + c
    for i in range(min(size, field[1] - row)):
        _six_to_few(tile + 6 * _VECTOR * i, _VECTOR, line, _VECTOR, size)
        for j in range(min(size, field[2] - column)):
            value = plus(load(line + _VECTOR * j), shift)
            store(at + i * field[4] + j * field[5], if_greater(floor, value, floor, value))


@helper(inline="always")
def _few_to_six(at: int, step: int, out: int, out_step: int, size: int) -> None:
    """`_six_to_few` backward."""
    g0, g1 = load(at), load(at + step)
    g2 = load(at + 2 * step) if size > 2 else splat(0.0)
    g3 = load(at + 3 * step) if size > 3 else splat(0.0)
    even, odd, even_twos, odd_twos = (
        plus(g0, g2),
        plus(g1, g3),
        _times(4, g2, g0),
        _times(4, g3, g1),
    )
    store(out, g0)
    store(out + out_step, plus(even, odd))
    store(out + 2 * out_step, minus(even, odd))
    store(out + 3 * out_step, _times(2, odd_twos, even_twos))
    store(out + 4 * out_step, _times(-2, odd_twos, even_twos))
    store(out + 5 * out_step, load(at + (size - 1) * step))


@helper
def _spread_gradient(
    image: int, n: int, row: int, column: int, c: int, size: int, out: int, plane: int
) -> None:
    at, down, along = _square_of(image, n, row, column, c, size, _edge())
    tile = _tile()
    for i in range(size):
        _few_to_six(at + i * down, along, tile + 6 * _VECTOR * i, _VECTOR, size)
    for j in range(6):
        _few_to_six(tile + _VECTOR * j, 6 * _VECTOR, out + j * plane, 6 * plane, size)
