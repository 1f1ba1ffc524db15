"""The tasks that multiply by a row or a column: weight noise, and the embedding of fractions."""

import numpy as np

from parl_dqn._common.jit import helper
from parl_dqn.fused.vector_kernels import floats, integers


@helper(fastmath={"contract"})
def perturb(fields: int) -> None:
    """out[i, j] = base[i, j] + scale[i, j] * by_row[i] * by_column[j]. No base: address 0."""
    field = integers(fields)
    height, width, by_row, by_column = field[0], field[1], floats(field[5]), floats(field[6])
    for i in range(height):
        start, factor = 4 * i * width, by_row[i]
        out, scale = floats(field[2] + start), floats(field[4] + start)
        if field[3]:
            base = floats(field[3] + start)
            for j in range(width):
                out[j] = base[j] + scale[j] * (factor * by_column[j])
        else:
            for j in range(width):
                out[j] = scale[j] * (factor * by_column[j])


@helper
def pair(fields: int) -> None:
    """out[i, k, :] = left[i, :] * right[k, :]."""
    field = integers(fields)
    lefts, rights, width = field[0], field[1], field[2]
    for i in range(lefts):
        left = floats(field[4] + 4 * i * width)
        for k in range(rights):
            out = floats(field[3] + 4 * (i * rights + k) * width)
            right = floats(field[5] + 4 * k * width)
            for j in range(width):
                out[j] = left[j] * right[j]


@helper(fastmath={"contract"})
def pair_gradient(fields: int) -> None:
    """From the gradient by `pair`'s result to those by its left and its right."""
    field = integers(fields)
    lefts, rights, width = field[0], field[1], field[2]
    by_lefts, by_rights = floats(field[6]), floats(field[7])
    for j in range(lefts * width):
        by_lefts[j] = np.float32(0.0)
    for j in range(rights * width):
        by_rights[j] = np.float32(0.0)
    for i in range(lefts):
        left, by_left = floats(field[4] + 4 * i * width), floats(field[6] + 4 * i * width)
        for k in range(rights):
            gradient = floats(field[3] + 4 * (i * rights + k) * width)
            right, by_right = floats(field[5] + 4 * k * width), floats(field[7] + 4 * k * width)
            for j in range(width):
                by_left[j] += gradient[j] * right[j]
            for j in range(width):
                by_right[j] += gradient[j] * left[j]
