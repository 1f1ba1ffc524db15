"""A whole update as one graph: the loss, its gradients, clipping and the optimizer's step."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import paddle

from parl_dqn.compiler.frontend.compiled import Compiled, Form, arguments
from parl_dqn.compiler.frontend.optimizers import Optimizer
from parl_dqn.compiler.frontend.tensor_rules import node_of, require_unpatched, traced_call
from parl_dqn.compiler.frontend.tracer import Tracer
from parl_dqn.compiler.frontend.traces import Traces
from parl_dqn.compiler.gradients import differentiate
from parl_dqn.compiler.graph import Invalid, Node
from parl_dqn.compiler.ops.memory import Output, Within, constant


def gradients_of(t: Tracer, result: Node, seed: Node) -> list[tuple[paddle.Tensor, Node]]:
    """Each tensor from outside that gets a gradient, with it."""
    tensors = [traced for traced in t.recording.tensors.values() if traced.node.learns]
    found = differentiate(result, seed, [traced.node for traced in tensors])
    return [(traced.source, g) for traced, g in zip(tensors, found) if g is not None]


class CompiledUpdate(Compiled):
    weights: list[paddle.Tensor]  # that get a gradient
    optimized: list[paddle.Tensor]
    forms: tuple[Any, ...]
    uses: np.ndarray

    @cached_property
    def native(self) -> "NativeUpdate | None":
        """None unless it is small, logs nothing, and takes plain float32 arrays."""
        places = [place for place in self.plan.inputs[: len(self.forms)] if place is not None]
        plain = all(place.dtype == np.float32 and place.flags.c_contiguous for place in places)
        entry = self.plan.entry() if plain and not self.logs else None
        return None if entry is None else NativeUpdate(self, entry)

    def has_gradients(self) -> bool:
        for weight in self.optimized:  # noqa: SIM110, as a generator is slower
            if weight.grad is not None:
                return True
        return False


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

    def results(self) -> tuple[float, np.ndarray]:
        outputs = self._found.plan.outputs
        return outputs[0].item(), outputs[1].copy()


class Update:
    """`loss_of(owner, *arrays)` gives the loss and one more tensor. `owner` has the optimizer.

    `step` is the same update in Paddle.
    """

    def __init__(
        self, loss_of: Callable[..., Any], step: Any, owner: Any, unlimited_retraces: bool
    ) -> None:
        self._loss_of, self._step, self._owner = loss_of, step, owner
        self._traces = Traces(self._trace, unlimited_retraces)
        self.find = self._traces.find_usable

    def run(self, found: CompiledUpdate, arrays: Sequence[Any]) -> tuple[float, np.ndarray] | None:
        """None where a check failed. Nothing has then changed, and Paddle must take the batch."""
        if found.has_gradients():  # an update in Paddle leaves none either
            self._owner.optimizer.clear_grad(set_to_zero=False)
        if found.trusted:
            done = found.run(arrays)
        else:
            done = found.check(arrays, partial(self._paddle, found), 1) and found.plan.run(1)
        if not done:
            return None
        if found.logs:
            found.record_logs()
        loss, other, *_ = found.plan.outputs
        return loss.item(), other.copy()

    def _trace(self, t: Tracer, forms: tuple[Form, ...]) -> CompiledUpdate:
        given = arguments(t, forms)
        require_unpatched(t, self._step)
        optimizer = Optimizer(t, self._owner)
        loss, other = (node_of(x, t) for x in traced_call(t, self._loss_of, self._owner, *given))
        pairs = gradients_of(t, loss, constant(1.0))
        if not pairs:
            raise Invalid("the loss depends on no weight")
        weights = [weight for weight, _ in pairs]
        optimizer.require_plain(weights)
        norm, stores = optimizer.step({id(weight): g for weight, g in pairs})
        results = [Output()(Within()(node)) for node in (loss, other)]
        results += [Output(dense=False)(g) for _, g in pairs]
        compiled = CompiledUpdate(t, [[*results, norm], stores])
        compiled.weights, compiled.optimized = weights, optimizer.weights
        compiled.forms, compiled.uses = forms, self._traces.native_uses
        return compiled

    @paddle.enable_grad()
    def _paddle(self, found: CompiledUpdate, *arrays: Any) -> list[Any]:
        loss, other = self._loss_of(self._owner, *arrays)
        gradients = paddle.grad([loss], found.weights, allow_unused=True)
        return [None if x is None else x.numpy() for x in (loss, other, *gradients)]
