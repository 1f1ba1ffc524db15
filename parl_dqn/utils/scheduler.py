"""Values that change with a step count, such as a learning rate or an epsilon."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

from parl_dqn._common.errors import InputError, positive_number, whole_number

__all__ = ["LinearDecayScheduler", "PiecewiseScheduler"]


class LinearDecayScheduler:
    """Falls in a line from `start_value` to 0 over `max_steps`, and stays there."""

    def __init__(self, start_value: float, max_steps: float) -> None:
        self.start_value = start_value
        self.max_steps = positive_number("max_steps", max_steps)
        self.cur_step = 0

    def step(self, step_num: int = 1) -> float:
        """Moves on by that many steps and returns the value there."""
        self.cur_step += whole_number("step_num", step_num)
        return self.start_value * max(0.0, 1 - self.cur_step / self.max_steps)


class PiecewiseScheduler:
    """From (step, value) pairs: each value holds from its step until the next pair's."""

    def __init__(self, scheduler_list: Sequence[tuple[int, float]]) -> None:
        self.scheduler_list = list(scheduler_list)
        self._starts = [start for start, _ in self.scheduler_list]
        if not self._starts or any(a >= b for a, b in pairwise(self._starts)):
            raise InputError(f"expected (step, value) pairs in rising order, not {scheduler_list}")
        self.cur_step = 0

    def step(self, step_num: int = 1) -> float:
        """Moves on by that many steps and returns the value there."""
        self.cur_step += whole_number("step_num", step_num)
        return self.scheduler_list[max(0, bisect_right(self._starts, self.cur_step) - 1)][1]
