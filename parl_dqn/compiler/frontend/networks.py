"""An update whose hooks Paddle must run, with the networks and the optimizer still compiled."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import MethodType
from typing import Any

import numpy as np
import paddle

from parl_dqn._paddle.private import parameters_of
from parl_dqn._paddle.tensors import as_tensor, on_host
from parl_dqn.compiler.frontend.autograd_rules import gradients_of, require_no_hooks
from parl_dqn.compiler.frontend.compiled import Compiled, Form, arguments, forms_of
from parl_dqn.compiler.frontend.functions import Function
from parl_dqn.compiler.frontend.optimizers import Optimizer
from parl_dqn.compiler.frontend.tensor_rules import node_of, require_unpatched, traced_call
from parl_dqn.compiler.frontend.tracer import Tracer
from parl_dqn.compiler.frontend.traces import Traces
from parl_dqn.compiler.frontend.values import Later, Traced
from parl_dqn.compiler.graph import Unsupported
from parl_dqn.compiler.ops.memory import Output


def _forward(model: paddle.nn.Layer, obs: Any) -> paddle.Tensor:
    return model.forward(paddle.to_tensor(obs))


def _forward_without_gradients(model: paddle.nn.Layer, obs: Any) -> paddle.Tensor:
    with paddle.no_grad():
        return _forward(model, obs)


def _seed(shape: Sequence[int]) -> np.ndarray:
    """A made-up gradient by the model's output, for the check."""
    return np.random.default_rng(0).random(shape, np.float32)


class Networks:
    """For an `owner` that has a `model`, an `optimizer`, and perhaps more networks.

    The model's first output with gradients is a leaf to Paddle. Its gradient is then taken on
    through the compiled network, and joins what Paddle sent to the weights by other ways.
    `step` is the function that would step the optimizer in Paddle.
    """

    def __init__(self, owner: Any, step: Any, unlimited_retraces: bool) -> None:
        self._owner, self._step = owner, step
        self.setback = ""  # why Paddle ran the model after all, in the last `serving`
        self.find = Traces(self._trace_pass, unlimited_retraces).find_usable
        self._steps = Traces(self._trace_step, unlimited_retraces=True)
        self._functions: dict[int, Function] = {}
        self._pass: tuple[_Pass, paddle.Tensor] | None = None

    @contextmanager
    def serving(self, models: Sequence[paddle.nn.Layer]) -> Iterator[None]:
        """Meanwhile their `forward` is compiled, for each call where that is safe."""
        known, self._pass, self.setback = self._functions, None, ""
        self._functions = {
            id(model): known.get(id(model)) or Function(_forward_without_gradients, model)
            for model in models
        }
        served = [_Served(m, self._answer) for m in {id(m): m for m in models}.values()]
        try:
            for one in served:
                one.put_in()
            yield
        finally:
            for one in served:
                one.take_out()

    def step(self) -> bool:
        """After Paddle's backward. If False, Paddle must step, on the gradients in `.grad`."""
        ours: list[tuple[paddle.Tensor, np.ndarray]] = []
        if self._pass is not None and (leaf := self._pass[1]).grad is not None:
            found, self._pass = self._pass[0], None
            if (seed := found.plan.inputs[-1]) is not None:
                seed[...] = leaf.grad.numpy()
            found.plan.run(1)
            pairs = zip(found.weights, found.plan.outputs[1:])
            ours = [(weight, gradient) for weight, gradient in pairs if not weight.stop_gradient]
        weights = [weight for weight in self._weights() if not weight.stop_gradient]
        gradients = {id(w): w.grad.numpy() for w in weights if w.grad is not None}
        for weight, gradient in ours:
            before = gradients.get(id(weight))
            gradients[id(weight)] = gradient if before is None else before + gradient
        step = self._steps.find(tuple(gradients))
        plan = None if isinstance(step, Unsupported) else step.fill(list(gradients.values()))
        if plan is not None and plan.run():
            self._owner.optimizer.clear_grad(set_to_zero=False)
            return True
        with paddle.enable_grad():
            for weight, gradient in ours:
                (weight * as_tensor(gradient)).sum().backward()
        return False

    def _weights(self) -> list[paddle.Tensor]:
        return parameters_of(self._owner.optimizer)

    def _answer(self, model: paddle.nn.Layer, obs: paddle.Tensor) -> paddle.Tensor | None:
        if not on_host(obs) or obs.dtype not in (paddle.float32, paddle.uint8):
            return None
        if not paddle.is_grad_enabled():
            out = self._functions[id(model)](obs.numpy())
            return None if out is None else as_tensor(out)
        if model is not self._owner.model or self._pass is not None or not obs.stop_gradient:
            return None
        array = obs.numpy()
        found = self.find(*forms_of([array]))
        if isinstance(found, Unsupported):
            return None
        if not (found.run([array], 1) if found.trusted else self._check(found, array)):
            self.setback = found.reason or found.setback
            return None
        leaf = as_tensor(found.plan.outputs[0])
        leaf.stop_gradient = False
        self._pass = found, leaf
        return leaf.clone()  # which, unlike a leaf, may be changed in place

    def _check(self, found: "_Pass", obs: np.ndarray) -> bool:
        def in_paddle(obs: np.ndarray) -> list[Any]:
            out = _forward(self._owner.model, obs)
            seed = paddle.to_tensor(_seed(out.shape))
            gradients = paddle.grad([out], found.weights, [seed], allow_unused=True)
            return [None if x is None else x.numpy() for x in (out, *gradients)]

        return found.check([obs], in_paddle, 1)

    def _trace_pass(self, t: Tracer, form: Form) -> "_Pass":
        given = arguments(t, [form])
        optimizer = Optimizer(t, t.attribute(self._owner, "optimizer"))
        optimizer.require_own_methods()
        require_unpatched(t, self._step)
        out = node_of(traced_call(t, _forward, t.attribute(self._owner, "model"), *given), t)
        seed = _seed(out.shape)  # `step` writes the real one over it
        pairs = gradients_of(t, out, t.recording.feed(lambda: seed, out.shape, "float32"))
        if t.effects or t.recording.changed_tensors():
            raise Unsupported("the model calls log, or changes what it keeps")
        weights, held = [weight for weight, _ in pairs], optimizer.weights()
        if not pairs or set(map(id, weights)) - set(map(id, held)):
            raise Unsupported("the model has no weight to train, or one that the optimizer lacks")
        require_no_hooks(t, held)
        t.recording.output(out)
        results = t.recording.results
        compiled = _Pass(t, Later(lambda: results), [Output(dense=False)(g) for _, g in pairs])
        compiled.weights = weights
        return compiled

    def _trace_step(self, t: Tracer, keys: tuple[int, ...]) -> Compiled:
        optimizer = Optimizer(t, t.attribute(self._owner, "optimizer"))
        weights = {id(weight): weight for weight in self._weights()}
        given = {key: t.recording.argument(tuple(weights[key].shape), "float32") for key in keys}
        for key, weight in weights.items():
            t.recording.gradients[key] = weight, Traced(given[key]) if key in given else None
        require_no_hooks(t, optimizer.weights())
        optimizer.step(t.attribute(self._owner, "max_grad_norm"))
        t.recording.gradients.clear()
        return Compiled(t, None)


class _Pass(Compiled):
    gives_gradients = True
    weights: list[paddle.Tensor]  # that get a gradient


class _Served:
    """Stands in a model for its `forward`."""

    def __init__(self, model: paddle.nn.Layer, answer: Callable[..., Any]) -> None:
        self._model, self._answer = model, answer
        self._own: Any = None  # a `forward` that the user has set on this model alone

    def put_in(self) -> None:
        self._own = vars(self._model).get("forward")
        vars(self._model)["forward"] = self

    def take_out(self) -> None:
        if vars(self._model).get("forward") is self:
            del vars(self._model)["forward"]
            vars(self._model).update({} if self._own is None else {"forward": self._own})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        model = self._model
        was_in = vars(model).get("forward") is self
        self.take_out()
        try:
            one_tensor = len(args) == 1 and not kwargs and isinstance(args[0], paddle.Tensor)
            out = self._answer(model, *args) if one_tensor and was_in else None
            return self._original()(*args, **kwargs) if out is None else out
        finally:
            if was_in:
                self.put_in()

    def _original(self) -> Any:
        return self._own or MethodType(type(self._model).forward, self._model)

    def __reduce__(self) -> Any:
        return self._original().__reduce__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self._original(), memo)
