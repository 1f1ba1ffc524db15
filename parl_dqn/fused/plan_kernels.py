"""The element-wise tasks, and the loop that runs a plan's tasks on any number of threads."""

import math
import os

import numpy as np
from numba import types

from parl_dqn._common.jit import helper, kernel
from parl_dqn.fused.broadcast_kernels import pair, pair_gradient, perturb
from parl_dqn.fused.product_kernels import product
from parl_dqn.fused.vector_kernels import fetch_add, floats, integers, octets

PRODUCT, SCALE_PIXELS, ZERO, RELU_GRADIENT, BLEND, SUM_SQUARES, ADAM = range(7)
PERTURB, PAIR, PAIR_GRADIENT = range(7, 10)
TASK_WIDTH = 16  # the operation, how many tasks must be done first, and up to 14 fields

# Arithmetic on denormal numbers is many times slower, and a dead unit's moments decay into them.
_NEGLIGIBLE = np.float32(1e-30)
_yield_core = types.ExternalFunction(
    "SwitchToThread" if os.name == "nt" else "sched_yield", types.int32()
)


@kernel
def run_tasks(tasks: int, count: int, counters: int) -> None:
    """Takes tasks in order until none is left, and returns when all are done.

    `counters` points at two shared int64 zeros (taken, done), or is 0 for a thread on its own.
    """
    taken = 0
    while True:
        index = fetch_add(counters, 1) if counters else taken
        taken += 1
        task = tasks + 8 * TASK_WIDTH * index
        needed = integers(task)[1] if index < count else count
        while counters and fetch_add(counters + 8, 0) < needed:
            _yield_core()
        if index >= count:
            return
        _run(integers(task)[0], task + 16)
        if counters:
            fetch_add(counters + 8, 1)


@helper
def _run(operation: int, fields: int) -> None:
    if operation == PRODUCT:
        product(fields)
        return
    field = integers(fields)
    size, first, second = field[0], floats(field[1]), floats(field[2])
    if operation == SCALE_PIXELS:
        pixels = octets(field[2])
        for i in range(size):
            first[i] = np.float32(pixels[i]) * np.float32(1 / 255)
    elif operation == ZERO:
        for i in range(size):
            first[i] = 0.0
    elif operation == RELU_GRADIENT:
        for i in range(size):
            first[i] = first[i] if second[i] > 0 else np.float32(0.0)
    elif operation == BLEND:
        keep, take = floats(field[3])[0], floats(field[3])[1]
        for i in range(size):
            first[i] = _flushed(keep * first[i] + take * second[i])
    elif operation == SUM_SQUARES:
        second[0] = _sum_squares(field[1], size)
    elif operation == ADAM:
        _adam(fields)
    elif operation == PERTURB:
        perturb(fields)
    elif operation == PAIR:
        pair(fields)
    else:
        pair_gradient(fields)


@helper(inline="always")
def _flushed(value: float) -> float:
    return np.float32(0.0) if abs(value) < _NEGLIGIBLE else value  # type: ignore[return-value]


@helper(fastmath={"reassoc", "contract"})
def _sum_squares(address: int, size: int) -> float:
    values, total = floats(address), np.float32(0.0)
    for i in range(size):
        total += values[i] * values[i]
    return total  # type: ignore[return-value]


@helper(fastmath={"contract"})
def _adam(fields: int) -> None:
    """Paddle's form of Adam, on the optimizer's own moments and powers of beta."""
    field = integers(fields)
    weight, gradient = floats(field[1]), floats(field[2])
    mean, square = floats(field[3]), floats(field[4])
    beta1_power, beta2_power, numbers = floats(field[5])[0], floats(field[6])[0], floats(field[7])
    lr, beta1, beta2, epsilon, scale = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]
    one = np.float32(1.0)
    correction = np.float32(math.sqrt(one - beta2_power))
    step, floor = lr * correction / (one - beta1_power), epsilon * correction
    for i in range(field[0]):
        g = scale * gradient[i]
        m = _flushed(beta1 * mean[i] + (one - beta1) * g)
        v = _flushed(beta2 * square[i] + (one - beta2) * g * g)
        mean[i], square[i] = m, v
        weight[i] -= step * (m / (np.sqrt(v) + floor))
