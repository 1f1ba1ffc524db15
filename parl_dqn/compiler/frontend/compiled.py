"""A finished trace: its plan, how it is fed, and its check against Paddle."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from parl_dqn._common.means import muted
from parl_dqn.compiler.cpu.plan import Plan
from parl_dqn.compiler.frontend.recording import Traced
from parl_dqn.compiler.frontend.tracer import Tracer
from parl_dqn.compiler.graph import Node
from parl_dqn.compiler.lowering import lower
from parl_dqn.compiler.ops.memory import Output

Form = tuple[tuple[int, ...], np.dtype] | None

# Rounding can flip a ReLU or an argmax, so one disagreement proves nothing.
_TRIES = 3
_TOLERANCE = 2e-3
_DIFFERED = "its compiled result differed from Paddle's"
_OUT_OF_RANGE = "a number is outside the range in which compiled code is exact"


def forms_of(arrays: Iterable[np.ndarray | None]) -> tuple[Form, ...]:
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


class NativeCall(NamedTuple):
    """For other compiled code: check `reads_hold(guards)`, fill `input`, `call_address(*entry)`,
    read `output`, and count the call in `uses`. `owner` keeps alive what they point at.
    """

    guards: np.ndarray
    entry: np.ndarray
    input: Any
    output: Any
    uses: np.ndarray
    owner: "Compiled"


class Compiled:
    """`reason` is set once it cannot be trusted. `setback` says why a single run failed."""

    def __init__(self, t: Tracer, parts: Sequence[Sequence[Node]]) -> None:
        recording = t.recording
        self.guards, self.trusted, self.reason, self.setback = t.guards, False, "", ""
        logs = [Output()(mean) for *_, mean in recording.logs if isinstance(mean, Node)]
        self._parts = [[*parts[0], *logs, *recording.checks], *parts[1:]]
        self._first_log = sum(isinstance(node.op, Output) for node in parts[0])
        self.logs = recording.logs
        self._inputs, self.feeds = recording.inputs, recording.feeds
        self._tries, self._probed = _TRIES, False
        self._numbers: list[float | None] = []

    @cached_property
    def plan(self) -> Plan:
        return Plan(lower(self._parts, self._inputs))

    def native_call(self, uses: np.ndarray) -> NativeCall | None:
        """Once it is trusted, if it takes and gives one float32 matrix, and needs no Python."""
        if not self.trusted or self.feeds or self.logs or self.guards.conditions:
            return None
        arrays = [*self.plan.inputs, *self.plan.outputs]
        plain = all(x is not None and x.dtype == np.float32 and x.ndim == 2 for x in arrays)
        if len(arrays) != 2 or not plain or (entry := self.plan.entry()) is None:
            return None
        return NativeCall(self.guards.table(), entry, arrays[0], arrays[1], uses, self)

    def fill(self, arrays: Sequence[Any]) -> Plan | None:
        """None where Paddle must take this call."""
        if self.reason:
            return None
        try:
            plan = self.plan
        except ValueError as error:
            self.reason = f"it cannot be planned: {error}"
            return None
        if self.feeds or len(arrays) != len(plan.inputs):
            arrays = [array for array in arrays if array is not None]
        try:
            arrays = [*arrays, *[read() for read in self.feeds]] if self.feeds else arrays
            for place, value in zip(plan.inputs, arrays):
                if place is not None:
                    place[...] = value
            if self.logs:
                self._numbers = [None if isinstance(m, Node) else m() for *_, m in self.logs]
        except Exception as error:  # the code itself may have a handler for it
            self.setback = f"it raises {type(error).__name__}"
            return None
        return plan

    def record_logs(self) -> None:
        """After a run whose result is used."""
        means = iter(self.plan.outputs[self._first_log :])
        for (algorithm, name, _), number in zip(self.logs, self._numbers):
            algorithm.add_to_log(name, next(means).item() if number is None else number)

    def run(self, arrays: Sequence[Any], stop: int = -1) -> bool:
        """Runs its parts before `stop`. If False, Paddle must take this call."""
        if (plan := self.fill(arrays)) is None:
            return False
        if not (held := plan.run(0, stop)):
            self.setback = _OUT_OF_RANGE
        return held

    def check(self, arrays: Sequence[Any], in_paddle: Callable[..., Any], stop: int = -1) -> bool:
        """`run`, held against `in_paddle(*arrays)`. Traced code is pure, so it may run again.

        These arrays may be an empty board, which any plan gets right. So it is also held against
        Paddle on made-up ones, and is trusted from then on.
        """
        if not self.run(arrays, stop):
            return False
        with muted():
            agrees = self._agrees(in_paddle(*arrays))
            if not self._probed:
                self._probe(arrays, in_paddle, stop)
        if not agrees:
            self._tries, self.setback = self._tries - 1, _DIFFERED
        if self._tries <= 0:
            self.reason = _DIFFERED
        self.trusted = agrees and self._probed
        return agrees and self.run(arrays, stop)

    def _probe(self, arrays: Sequence[Any], in_paddle: Callable[..., Any], stop: int) -> None:
        failures = 0
        for probe in _probes(arrays):
            try:
                if not self.run(probe, stop):
                    continue
                expected = in_paddle(*probe)
            except Exception:  # the code need not take what it is never given
                continue
            if self._agrees(expected):
                self._probed = True
                return
            if (failures := failures + 1) == _TRIES:
                break
        if failures > 1:
            self._tries = 0
        # Where no made-up input will do, a real one that is not blank stands in.
        self._probed = not failures and bool(arrays[0].any())

    def _agrees(self, expected: Sequence[Any]) -> bool:
        return all(map(_close, self.plan.outputs, expected))


def _probes(arrays: Sequence[Any]) -> Iterator[list[Any]]:
    """Arrays of the same forms. The later ones also suit a logarithm, or a cast to an index."""
    rng = np.random.default_rng(0)

    def like(array: np.ndarray, mild: bool) -> np.ndarray:
        drawn: np.ndarray
        if array.dtype.kind == "f":
            drawn = rng.uniform(0.1, 1.9, array.shape) if mild else rng.normal(array)
        elif array.dtype.kind == "b":  # a mask keeps its legal actions
            drawn = array | (rng.random(array.shape) < 0.5)
        else:
            top = 255 if array.dtype == np.uint8 else max(1, int(array.max()))
            drawn = rng.integers(0, 1 if mild else top, array.shape, endpoint=True)
        return np.asarray(drawn, array.dtype)

    for mild in [False] * _TRIES + [True] * _TRIES:
        yield [None if array is None else like(array, mild) for array in arrays]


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
