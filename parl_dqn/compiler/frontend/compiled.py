"""A finished trace: its plan, how it is fed, and the check of its first result against Paddle."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from parl_dqn._common.means import muted
from parl_dqn.compiler.cpu.plan import Plan
from parl_dqn.compiler.frontend.recording import Traced
from parl_dqn.compiler.frontend.tracer import Tracer
from parl_dqn.compiler.graph import Node
from parl_dqn.compiler.lowering import lower
from parl_dqn.compiler.ops.memory import Output
from parl_dqn.core.algorithm import record

Form = tuple[tuple[int, ...], np.dtype] | None

# Rounding can flip a ReLU or an argmax, so one disagreement proves nothing.
_TRIES = 3
_TOLERANCE = 2e-3


def forms_of(arrays: Sequence[np.ndarray | None]) -> tuple[Form, ...]:
    return tuple([None if array is None else (array.shape, array.dtype) for array in arrays])


def arguments(t: Tracer, forms: Sequence[Form]) -> list[Traced | None]:
    """A tensor for each array. Floats become float32, as they do on their way to a model."""
    return [
        form
        and Traced(
            t.recording.argument(form[0], "float32" if form[1].kind == "f" else form[1].name)
        )
        for form in forms
    ]


class Compiled:
    """`reason` is set once it has shown that it cannot be trusted."""

    def __init__(self, t: Tracer, parts: Sequence[Sequence[Node]]) -> None:
        recording = t.recording
        self.guards, self.trusted, self.reason = t.guards, False, ""
        logs = [Output()(mean) for *_, mean in recording.logs]
        self._parts = [[*parts[0], *logs, *recording.checks], *parts[1:]]
        self._first_log = sum(isinstance(node.op, Output) for node in parts[0])
        self.logs = [(algorithm, name) for algorithm, name, _ in recording.logs]
        self._inputs, self._feeds = recording.inputs, recording.feeds
        self._tries = _TRIES

    @cached_property
    def plan(self) -> Plan:
        return Plan(lower(self._parts, self._inputs))

    def fill(self, arrays: Sequence[Any]) -> Plan | None:
        """None where Paddle must take this call."""
        if self.reason:
            return None
        try:
            plan = self.plan
        except ValueError as error:
            self.reason = f"it cannot be planned: {error}"
            return None
        if self._feeds or len(arrays) != len(plan.inputs):
            arrays = [array for array in arrays if array is not None]
        try:
            arrays = [*arrays, *[read() for read in self._feeds]] if self._feeds else arrays
            for place, value in zip(plan.inputs, arrays):
                if place is not None:
                    place[...] = value
        except Exception:  # the code itself may have a handler for it
            return None
        return plan

    def record_logs(self) -> None:
        """After a run whose result is used."""
        for (algorithm, name), mean in zip(self.logs, self.plan.outputs[self._first_log :]):
            record(algorithm, name, mean.item())

    def agrees(self, ours: Sequence[Any], expected: Callable[[], Sequence[Any]]) -> bool:
        """Whether each of our arrays is Paddle's. The traced code is pure, so it may run again."""
        with muted():
            self.trusted = all(map(_close, ours, expected()))
        self._tries -= not self.trusted
        if not self._tries:
            self.reason = "its compiled result differed from Paddle's"
        return self.trusted


def _close(ours: Any, theirs: Any) -> bool:
    if ours is None or theirs is None:
        return ours is theirs
    theirs = np.asarray(theirs)
    if ours.shape != theirs.shape:
        return False
    finite = np.isfinite(theirs)
    gap = np.linalg.norm(ours[finite] - theirs[finite])
    same_rest = np.array_equal(ours[~finite], theirs[~finite], equal_nan=True)
    return bool(gap <= _TOLERANCE * np.linalg.norm(theirs[finite]) + 1e-6) and same_rest
