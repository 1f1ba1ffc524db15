"""A pure Paddle function of arrays, compiled."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import paddle

from parl_dqn.compiler.frontend.backward import differentiable, has_paddle_form
from parl_dqn.compiler.frontend.compiled import Compiled, Form, arguments, forms_of
from parl_dqn.compiler.frontend.tensor_rules import node_of, traced_call
from parl_dqn.compiler.frontend.tracer import Tracer
from parl_dqn.compiler.frontend.traces import Traces
from parl_dqn.compiler.frontend.watch import Watch
from parl_dqn.compiler.gradients import differentiate
from parl_dqn.compiler.graph import Node
from parl_dqn.compiler.ops.memory import Output
from parl_dqn.core.tensors import as_tensor


class _CompiledFunction(Compiled):
    def __init__(self, t: Tracer, result: Node) -> None:
        super().__init__(t, [[Output()(result)]])
        self.result, self.inputs = result, t.recording.inputs
        self.leaves = {traced.node: traced.source for traced in t.recording.tensors.values()}
        self.differentiated = threading.Event()

    @cached_property
    def weights(self) -> list[Node] | None:
        """Those that get a gradient; or None, if only Paddle's own forward can give that."""
        if len(self.inputs) > 1 or not has_paddle_form(self.result):
            return None
        learning = [node for node in self.leaves if node.learns]
        gradients = differentiate(self.result, self.result, learning)
        return [node for node, gradient in zip(learning, gradients) if gradient is not None]


class Function:
    """`function(owner, *arrays)`, which returns one tensor. It takes tensors as well as arrays.

    Each call gives None where Paddle must give the result. Any number of threads may call.
    """

    def __init__(self, function: Callable[..., Any], owner: Any, watch: Watch) -> None:
        self._function, self._owner, self._watch = function, owner, watch
        self._traces, self._lock = Traces(self._trace, watch), threading.RLock()

    def __call__(self, *arrays: np.ndarray | None) -> np.ndarray | None:
        with self._lock:
            found = self._traces.find(forms_of(arrays))
            return self._run(found, arrays) if type(found) is _CompiledFunction else None

    def tensor(self, array: np.ndarray) -> paddle.Tensor | None:
        """The result with gradients by the weights, until a caller turns out to use them."""
        with self._lock:
            found = self._traces.find(((array.shape, array.dtype),))
            if type(found) is not _CompiledFunction:
                return None
            if found.result.learns and (found.weights is None or found.differentiated.is_set()):
                return None
            if (value := self._run(found, [array])) is None:
                return None
        if not (found.result.learns and found.weights):
            return as_tensor(value)
        leaves = {**found.leaves, found.inputs[0]: array.copy()}
        return differentiable(value, found.result, leaves, found.weights, found.differentiated)

    def _run(self, found: Compiled, arrays: Any) -> np.ndarray | None:
        if found.reason or not (plan := found.fill(arrays)).run():
            return None
        if found.trusted or found.agrees(plan.outputs, lambda: self._paddle(arrays)):
            return plan.outputs[0].copy()
        return None

    def _trace(self, t: Tracer, forms: tuple[Form, ...]) -> _CompiledFunction:
        result = traced_call(t, self._function, self._owner, *arguments(t, forms))
        return _CompiledFunction(t, node_of(result, t))

    @paddle.enable_grad()
    def _paddle(self, arrays: Any) -> list[np.ndarray]:
        with self._watch.paddle_runs():
            return [self._function(self._owner, *arrays).numpy()]
