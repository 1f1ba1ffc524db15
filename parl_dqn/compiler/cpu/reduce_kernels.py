"""Reductions, and the steps that go by an index."""

import numpy as np

from parl_dqn._common.jit import helper
from parl_dqn.compiler.cpu.machine_kernels import floats, integers
from parl_dqn.compiler.cpu.vector_kernels import (
    LANES,
    if_greater,
    lane_max,
    lane_sum,
    larger,
    load,
    load_some,
    multiply_add,
    plus,
    splat,
    store_some,
)

SUM, SQUARES, MAX, ARGMAX = range(4)


@helper
def reduce_across(task: int) -> None:
    """Results lie side by side, and so do their terms: a lane for each."""
    field = integers(task)
    kind, x, x_rows, out, out_rows = field[0], field[1], field[2], field[3], field[4]
    rows, width, terms, count = field[5], field[6], integers(field[7]), field[8]
    for row in range(rows):
        for j in range(0, width, LANES):
            first, lanes = x + 4 * (integers(x_rows)[row] + j), width - j
            total = splat(0.0) if kind <= SQUARES else load_some(first + 4 * terms[0], lanes, 0.0)
            place = splat(0.0)
            for k in range(count):
                term = load_some(first + 4 * terms[k], lanes, 0.0)
                if kind == SUM:
                    total = plus(total, term)
                elif kind == SQUARES:
                    total = multiply_add(term, term, total)
                elif kind == MAX:
                    total = larger(total, term)
                else:
                    place = if_greater(term, total, splat(k), place)
                    total = if_greater(term, total, term, total)
            result = place if kind == ARGMAX else total
            store_some(out + 4 * (integers(out_rows)[row] + j), result, lanes)


@helper
def reduce_along(task: int) -> None:
    """A result's terms lie in runs of `length`."""
    field = integers(task)
    kind, x, x_rows, out, out_rows = field[0], field[1], field[2], field[3], field[4]
    rows, length, runs, count = field[5], field[6], integers(field[7]), field[8]
    nothing = np.float32(-np.inf if kind == MAX else 0.0)
    long = length // (2 * LANES) * 2 * LANES if kind == SQUARES else 0
    for row in range(rows):
        total = other = splat(nothing)
        for k in range(count):
            first = x + 4 * (integers(x_rows)[row] + runs[k])
            for j in range(0, long, 2 * LANES):  # two sums, so that neither waits for the other
                one, two = load(first + 4 * j), load(first + 4 * (j + LANES))
                total, other = multiply_add(one, one, total), multiply_add(two, two, other)
            for j in range(long, length, LANES):
                term = load_some(first + 4 * j, length - j, nothing)
                if kind == SUM:
                    total = plus(total, term)
                elif kind == SQUARES:
                    total = multiply_add(term, term, total)
                else:
                    total = larger(total, term)
        result = lane_max(total) if kind == MAX else lane_sum(plus(total, other))
        floats(out)[integers(out_rows)[row]] = result


@helper
def run_indexed(task: int) -> None:
    """Gather or Scatter: three arrays by rows, of which `choices` also has a table to index."""
    field = integers(task)
    scatters, rows, width, places, count = field[0], field[1], field[2], field[3], field[4]
    status, choice_step, index_step, value_step = field[5], field[8], field[11], field[14]
    for row in range(rows):
        choices = floats(field[6] + 4 * integers(field[7])[row])
        index = floats(field[9] + 4 * integers(field[10])[row])
        values = floats(field[12] + 4 * integers(field[13])[row])
        if index_step == 0 and choice_step == value_step == 1 and 0 <= index[0] < count:
            start = integers(places)[np.int64(index[0])]  # a whole row, as of one action's atoms
            for j in range(width if scatters else 0):
                choices[start + j] += values[j]
            for j in range(0 if scatters else width):
                values[j] = choices[start + j]
            continue
        for j in range(width):
            position = index[j * index_step]
            if not 0 <= position < count:
                floats(status)[0] = 1
                continue
            place = j * choice_step + integers(places)[np.int64(position)]
            if scatters:
                choices[place] += values[j * value_step]
            else:
                values[j * value_step] = choices[place]


@helper
def run_check(task: int) -> None:
    field = integers(task)
    rows, width, stride, status = field[2], field[3], field[4], floats(field[6])
    low, high = floats(field[5])[0], floats(field[5])[1]
    for row in range(rows):
        values, fits = floats(field[0] + 4 * integers(field[1])[row]), True
        for j in range(width):
            fits &= (values[j * stride] >= low) & (values[j * stride] <= high)
        if not fits:
            status[0] = 1
