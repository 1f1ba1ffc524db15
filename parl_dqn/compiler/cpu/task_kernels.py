"""The loop that runs a plan's tasks on any number of threads."""

import os

from numba import types

from parl_dqn._common.jit import kernel
from parl_dqn.compiler.cpu.machine_kernels import (
    call_address,
    fetch,
    fetch_add,
    floats,
    integers,
    set_float_mode,
)
from parl_dqn.compiler.cpu.map_kernels import run_map
from parl_dqn.compiler.cpu.product_kernels import run_product
from parl_dqn.compiler.cpu.reduce_kernels import reduce_across, reduce_along, run_check, run_indexed
from parl_dqn.compiler.cpu.winograd_kernels import run_tiles
from parl_dqn.compiler.ops import elementwise

PRODUCT, MAP, ACROSS, ALONG, INDEXED, CHECK, TILES, LOOP, RESET = range(9)
TASK_WIDTH = 24  # its kind, how many tasks must be done first, and up to 22 fields

_SPINS = 2000  # about a microsecond, which is what giving way to another thread costs
_yield_core = types.ExternalFunction(
    "SwitchToThread" if os.name == "nt" else "sched_yield", types.int32()
)


@kernel(built_from=[elementwise.__file__])
def run_tasks(tasks: int, start: int, stop: int, counters: int, status: int) -> bool:
    """Takes tasks in order until none is left. When all are done, says whether all checks held.

    `counters` points at two shared int64 (taken, done) a cache line apart that begin at `start`,
    or is 0 for a thread on its own.
    """
    mode, taken = set_float_mode(-1), start
    while True:
        index = fetch_add(counters, 1) if counters else taken
        taken += 1
        task = tasks + 8 * TASK_WIDTH * index
        needed, spins = integers(task)[1] if index < stop else stop, 0
        while counters and fetch(counters + 64) < needed:
            spins += 1
            if spins > _SPINS:
                _yield_core()
        if index >= stop:
            set_float_mode(mode)
            return floats(status)[0] == 0
        kind, fields = integers(task)[0], task + 16
        if kind == PRODUCT:
            run_product(fields)
        elif kind == MAP:
            run_map(fields)
        elif kind == ACROSS:
            reduce_across(fields)
        elif kind == ALONG:
            reduce_along(fields)
        elif kind == INDEXED:
            run_indexed(fields)
        elif kind == CHECK:
            run_check(fields)
        elif kind == LOOP:  # a Map's own, and the status that stops it
            own = integers(fields)
            if not (own[1] and floats(own[1])[0]):
                call_address(own[0], own[2], own[3], own[4], own[5], own[6])
        elif kind == TILES:
            run_tiles(fields)
        else:
            floats(status)[0] = 0
        if counters:
            fetch_add(counters + 64, 1)
