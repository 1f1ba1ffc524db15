"""A program, ready to run on the CPU."""

import functools

import numpy as np
from numba import types

from parl_dqn.compiler.allocation import share_buffers
from parl_dqn.compiler.cpu import threads
from parl_dqn.compiler.cpu.memory import Memory
from parl_dqn.compiler.cpu.task_kernels import RESET, TASK_WIDTH, run_tasks
from parl_dqn.compiler.cpu.tasks import tasks_of, with_long_sums_split, with_own_loops, work_of
from parl_dqn.compiler.steps import Program, Step, touched
from parl_dqn.compiler.views import Buffer

# In multiply-adds. Below it, waking a thread and passing data between cores eats the gain.
_THREADED_FROM = 60_000_000


@functools.cache
def _address_of_run_tasks() -> int:
    code = run_tasks.get_compile_result(types.boolean(*[types.int64] * 5))
    return types.CompileResultWAP(code).__wrapper_address__()


class Plan:
    """Fill `inputs`, `run`, and read `outputs`, which the next run overwrites."""

    def __init__(self, program: Program) -> None:
        parts = [with_long_sums_split(part) for part in program.parts]
        self._memory = memory = Memory(share_buffers(parts))
        self.inputs = [None if view is None else memory.array(view) for view in program.inputs]
        self.outputs = [memory.array(view) for view in program.outputs]
        self._own_loops = with_own_loops([step for part in parts for step in part])
        tasks, self._starts = [[RESET, 0]], [0]
        counts: list[tuple[Step, int]] = []
        for part in parts:
            counts += zip(part, self._add(part, tasks))
            self._starts.append(len(tasks))
        rows = [task + [0] * (TASK_WIDTH - len(task)) for task in tasks]
        self._table = memory.keep(np.array(rows, np.int64))
        # Only a step of several tasks can be shared out, which a recurrent model's are not.
        works = [(work_of(step), count) for step, count in counts]
        shared = sum(work for work, count in works if count > 1)
        self._is_small = (
            sum(work for work, _ in works) < _THREADED_FROM or shared < _THREADED_FROM / 2
        )

    def run(self, first: int = 0, stop: int = -1) -> bool:
        """Runs the parts from `first` to before `stop`, and says whether every check held."""
        start, end, status = self._starts[first], self._starts[stop], self._memory.status
        if self._is_small or threads.num_threads() == 1:
            return run_tasks(self._table, start, end, 0, status)
        # Fresh counters: a helper that wakes late then finds nothing left, and touches nothing.
        counters = np.full(16, start, np.int64)
        try:
            for _ in range(threads.num_threads() - 1):
                threads.pool().submit(self._take_part, start, end, counters)
        finally:  # even after Ctrl-C, no helper may be left writing on its own
            held = self._take_part(start, end, counters)
        return held

    def entry(self) -> np.ndarray | None:
        """The address of `run_tasks` and its arguments. None if the plan is for several threads."""
        if not self._is_small:
            return None
        arguments = self._table, 0, self._starts[-1], 0, self._memory.status
        return np.array([_address_of_run_tasks(), *arguments], np.int64)

    def _take_part(self, start: int, end: int, counters: np.ndarray) -> bool:
        return run_tasks(self._table, start, end, counters.ctypes.data, self._memory.status)

    def _add(self, steps: list[Step], tasks: list[list[int]]) -> list[int]:
        """Steps run side by side, up to one that shares memory with them for writing.

        It returns how many tasks each has.
        """
        needed, counts = len(tasks), []
        read: set[Buffer] = set()
        written: set[Buffer] = set()
        for step in steps:
            reads, writes = (set(map(self._memory.owner, side)) for side in touched(step))
            if (reads | writes) & written or writes & read:
                needed, read, written = len(tasks), set(), set()
            read, written = read | reads, written | writes
            own = [
                [kind, needed, *fields]
                for kind, *fields in tasks_of(step, self._memory, self._own_loops)
            ]
            tasks += own
            counts.append(len(own))
        return counts
