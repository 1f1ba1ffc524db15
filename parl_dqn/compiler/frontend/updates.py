"""An update on a batch of arrays, which other compiled code may repeat."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import paddle

from parl_dqn.compiler.frontend.compiled import Compiled, Form, arguments
from parl_dqn.compiler.frontend.tensor_rules import traced_call
from parl_dqn.compiler.frontend.tracer import Tracer
from parl_dqn.compiler.frontend.traces import Traces


class CompiledUpdate(Compiled):
    forms: tuple[Any, ...]
    uses: np.ndarray

    @cached_property
    def native(self) -> "NativeUpdate | None":
        """None unless it is small, changes only tensors, and takes plain float32 arrays."""
        places = [place for place in self.plan.inputs[: len(self.forms)] if place is not None]
        plain = all(place.dtype == np.float32 and place.flags.c_contiguous for place in places)
        # A native call may give up after its feeds, and a draw would then be made twice.
        plain = plain and self.leaves_python_alone and not self.has_draws
        entry = self.plan.entry() if plain else None
        return None if entry is None else NativeUpdate(self, entry)


class NativeUpdate:
    """For other compiled code. After `feed`, it checks `reads_hold(guards)`, fills `inputs`, calls
    `call_address(*entry)`, and counts the call in `uses`. Then there are `results`.
    """

    def __init__(self, found: CompiledUpdate, entry: np.ndarray) -> None:
        self._found, self.entry, self.uses = found, entry, found.uses
        self.guards, places = found.guards.table(), found.plan.inputs
        self.inputs = [  # the plan has no place for what it never reads
            np.empty(shape, np.float32) if place is None else place
            for place, (shape, _) in zip(places, found.forms)
        ]
        self.results = found.result
        self._feeds = [*zip(places[len(found.forms) :], found.feeds)]

    def feed(self) -> bool:
        """Does the part that needs Python. If False, `Update.run` must take this one."""
        try:
            for condition, value in self._found.guards.conditions:
                if condition() != value:
                    return False
            for place, read in self._feeds:
                value = read()  # even one that is not used may raise
                if place is not None:
                    place[...] = value
        except Exception:
            return False
        return not self._found.has_gradients()


class Update:
    """`function(owner, *arrays)`, which steps an optimizer."""

    def __init__(self, function: Callable[..., Any], owner: Any, unlimited_retraces: bool) -> None:
        self._function, self._owner = function, owner
        self._traces = Traces(self._trace, unlimited_retraces)
        self.find = self._traces.find_usable

    def run(self, found: CompiledUpdate, arrays: Sequence[Any]) -> Any:
        """None where a check failed. Nothing has then changed, and Paddle must take the batch."""
        done = found.run(arrays) if found.trusted else found.check(arrays, self._paddle)
        return found.result() if done else None

    def _trace(self, t: Tracer, forms: tuple[Form, ...]) -> CompiledUpdate:
        given = arguments(t, forms)
        compiled = CompiledUpdate(t, traced_call(t, self._function, self._owner, *given))
        compiled.forms, compiled.uses = forms, self._traces.native_uses
        return compiled

    @paddle.enable_grad()
    def _paddle(self, *arrays: Any) -> Any:
        return self._function(self._owner, *arrays)
