"""A finished trace: its plan, how it is fed, and its check against Paddle."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from parl_dqn.compiler.cpu.plan import Plan
from parl_dqn.compiler.frontend.checking import TRIES, agrees, has_numbers, probes
from parl_dqn.compiler.frontend.effects import Exports, gradient_effects
from parl_dqn.compiler.frontend.recording import generator_rewinder
from parl_dqn.compiler.frontend.tracer import Tracer
from parl_dqn.compiler.frontend.values import Storage, Traced
from parl_dqn.compiler.graph import Node, needed_for
from parl_dqn.compiler.lowering import lower
from parl_dqn.compiler.ops.indexing import TakeAlong
from parl_dqn.compiler.ops.memory import Within

Form = tuple[tuple[int, ...], np.dtype] | None

_DIFFERED = "its compiled result differed from Paddle's"
_OUT_OF_RANGE = "a number is outside the range in which compiled code is exact"


def forms_of(arrays: Iterable[np.ndarray | None]) -> tuple[Form, ...]:
    return tuple([None if array is None else (array.shape, array.dtype) for array in arrays])


def arguments(t: Tracer, forms: Sequence[Form]) -> list[Traced | None]:
    """A tensor for each array. Floats become float32, as they do on their way to a model."""

    def argument(shape: tuple[int, ...], dtype: np.dtype) -> Traced:
        node = t.recording.argument(shape, "float32" if dtype.kind == "f" else dtype.name)
        return Traced(node, storage=Storage(owner="the caller"))

    return [form and argument(*form) for form in forms]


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
    """After a run that held, `result()` gives what the traced code returned.

    `reason` is set once it cannot be trusted. `setback` says why a single run failed. `second`
    is a part of the plan that can be run by itself, after the first.
    """

    gives_gradients = False  # after an output, in its result

    def __init__(self, t: Tracer, result: Any, second: Sequence[Node] = ()) -> None:
        self._recording = recording = t.recording
        self.guards, self.trusted, self.reason, self.setback = t.guards, False, "", ""
        self.has_draws = recording.has_draws
        self.exports = Exports(recording, t.is_made)
        self.result = self._result = self.exports.of(result)
        self._effects = [*t.effects.values(), *gradient_effects(recording)]
        self._writes = [(effect.apply, self.exports.of(effect.value)) for effect in self._effects]
        self._cleared = [weight for weight, left in recording.gradients.values() if left is None]
        # Values are read before anything is written: they are of the old attributes, and may raise.
        self._reads_first = bool(self._writes) or t.computes_later
        self.feeds = recording.feeds
        self.leaves_python_alone = not (self._reads_first or self.exports.early)
        stores = [*second, *recording.stores()]
        # Whatever can fail must do so before anything is stored.
        checks = [
            x for x in needed_for(stores) if isinstance(x.op, Within | TakeAlong) and not second
        ]
        self.parts = [[*recording.outputs, *recording.checks, *checks], stores]
        self._tries, self._probed = TRIES, False

    @cached_property
    def plan(self) -> Plan:
        plan = Plan(lower(self.parts, self._recording.inputs))
        self._recording.results[:] = plan.outputs
        return plan

    def native_call(self, uses: np.ndarray) -> NativeCall | None:
        """Once it is trusted, if it takes and gives one float32 matrix, and needs no Python."""
        if not (self.trusted and self.leaves_python_alone) or self.feeds or self.guards.conditions:
            return None
        arrays = [*self.plan.inputs, *self.plan.outputs]
        plain = all(x is not None and x.dtype == np.float32 and x.ndim == 2 for x in arrays)
        if len(arrays) != 2 or not plain or self.parts[1] or (entry := self.plan.entry()) is None:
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
            if self.exports.early:
                self.exports.numbers[:] = [read() for read in self.exports.early]
        except Exception as error:  # the code itself may have a handler for it
            self.setback = f"it raises {type(error).__name__}"
            return None
        return plan

    def run(self, arrays: Sequence[Any], stop: int = -1) -> bool:
        """Runs its parts before `stop`. If False, nothing has changed, and Paddle must run."""
        rewind = generator_rewinder() if self.has_draws else None
        if (plan := self.fill(arrays)) is None or not self._run_filled(plan, stop):
            if rewind is not None:
                rewind()
            return False
        if self._cleared and self.has_gradients():
            for weight in self._cleared:
                weight.clear_gradient(False)
        return True

    def _run_filled(self, plan: Plan, stop: int) -> bool:
        if not plan.run(0, 1 if self._reads_first else stop):
            self.setback = _OUT_OF_RANGE
            return False
        if self._reads_first:
            try:
                self.result = partial(_same, self._result())
                writes = [(apply, read()) for apply, read in self._writes]
            except Exception as error:  # Paddle will raise it again, at its own place in the code
                self.setback = f"it raises {type(error).__name__}"
                return False
            plan.run(1, stop)
            for apply, value in writes:
                apply(value)
        return True

    def has_gradients(self) -> bool:
        """Whether there are any that it would clear."""
        for weight in self._cleared:  # noqa: SIM110, as a generator is slower
            if weight.grad is not None:
                return True
        return False

    def check(self, arrays: Sequence[Any], in_paddle: Callable[..., Any], stop: int = -1) -> bool:
        """`run`, once it has been held against `in_paddle(*arrays)`.

        These arrays may be an empty board, which any plan gets right. So it is also held against
        Paddle on made-up ones, and is trusted from then on.
        """
        try:
            if (same := self._agrees(arrays, in_paddle)) is None:
                return False
        except Exception as error:  # Paddle will raise it again, at its own place in the code
            self.setback = f"it raises {type(error).__name__}"
            return False
        if not self._probed:
            self._probe(arrays, in_paddle)
        if not same:
            self._tries, self.setback = self._tries - 1, _DIFFERED
        if self._tries <= 0:
            self.reason = _DIFFERED
        self.trusted = same and self._probed
        return same and self.run(arrays, stop)

    def _probe(self, arrays: Sequence[Any], in_paddle: Callable[..., Any]) -> None:
        failures = 0
        for probe in probes(arrays):
            try:
                same = self._agrees(probe, in_paddle)
            except Exception:  # the code need not take what it is never given
                continue
            if same:
                self._probed = True
                return
            if (failures := failures + (same is False)) == TRIES:
                break
        if failures > 1:
            self._tries = 0
        # Where no made-up input will do, a real one that is not blank stands in.
        self._probed = not failures and all(x.any() for x in [*filter(has_numbers, arrays)][:1])

    def _agrees(self, arrays: Sequence[Any], in_paddle: Callable[..., Any]) -> bool | None:
        def ours() -> tuple[bool, Any]:
            return (True, self.result()) if self.run(arrays) else (False, None)

        theirs = partial(in_paddle, *arrays)
        return agrees(self._recording, self._effects, ours, theirs, self.gives_gradients)


def _same(value: Any) -> Any:
    return value
