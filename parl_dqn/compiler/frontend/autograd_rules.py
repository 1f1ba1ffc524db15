"""`backward`, `.grad`, `clear_grad` and `step` in a trace."""

from functools import partial
from typing import Any

import paddle

from parl_dqn._paddle import private
from parl_dqn.compiler.frontend.effects import Effect
from parl_dqn.compiler.frontend.optimizers import KINDS, Optimizer, rate_of
from parl_dqn.compiler.frontend.recording import ZEROED
from parl_dqn.compiler.frontend.tensor_rules import METHODS, PROPERTIES
from parl_dqn.compiler.frontend.tracer import Tracer, rule
from parl_dqn.compiler.frontend.values import Traced
from parl_dqn.compiler.gradients import differentiate, on_the_way_back
from parl_dqn.compiler.graph import Invalid, Node, Unsupported
from parl_dqn.compiler.ops.arithmetic import detach
from parl_dqn.compiler.ops.memory import Within, constant
from parl_dqn.compiler.ops.shapes import expand


def require_no_hooks(t: Tracer, weights: list[paddle.Tensor]) -> None:
    if t.guards.require(private.HookWatch(weights)):
        raise Unsupported("a parameter has had a gradient hook")


def gradients_of(t: Tracer, result: Node, seed: Node) -> list[tuple[paddle.Tensor, Node]]:
    """Each tensor from outside that gets a gradient, with it."""
    tensors = [traced for traced in t.recording.tensors.values() if traced.node.learns]
    found = differentiate(result, seed, [*(x.node for x in tensors), *t.recording.replaced])
    if any(gradient is not None for gradient in found[len(tensors) :]):
        raise Unsupported("it takes a gradient by a weight that has changed since it was used")
    return [(traced.source, g) for traced, g in zip(tensors, found) if g is not None]


def backward(t: Tracer, loss: Traced, grad_tensor: Any = None, retain_graph: Any = False) -> None:
    recording = t.recording
    if grad_tensor is not None:
        raise Unsupported("backward is given a gradient")
    recording.learns(loss)
    if not (pairs := gradients_of(t, node := loss.current(), expand(constant(1.0), node.shape))):
        raise Invalid("the loss depends on no weight")
    weights = [weight for weight, _ in pairs]
    require_no_hooks(t, weights)
    # Paddle's ops do not all hand a NaN on, so what becomes of one is left to them.
    recording.checks.append(Within()(node))
    if not t.truth(retain_graph):
        recording.spent.update(on_the_way_back(node))
    for weight, gradient in pairs:
        is_zeroed = recording.gradients.get(id(weight), (None, None))[1] is ZEROED
        before = None if is_zeroed else recording.gradient(weight)
        if before is None:
            recording.gradients[id(weight)] = weight, Traced(detach(gradient))
        else:
            recording.write(before, before.current() + detach(gradient))


def _gradient(t: Tracer, tensor: Traced) -> Traced | None:
    if tensor.source is None:
        raise Unsupported("it reads the gradient of a tensor that is not a weight")
    return t.recording.gradient(tensor.source)


def _clear_gradient(t: Tracer, weight: paddle.Tensor, set_to_zero: bool) -> None:
    gradients = t.recording.gradients
    before = gradients.get(id(weight), (weight, ZEROED))[1]
    if not set_to_zero or before is None or before is ZEROED:
        gradients[id(weight)] = weight, before if set_to_zero else None
    else:
        t.recording.write(before, constant(0.0))


METHODS["backward"] = backward
PROPERTIES.update(grad=_gradient, grad_=_gradient)


@rule(paddle.optimizer.Optimizer.clear_grad)
def clear_grad(t: Tracer, optimizer: Any, set_to_zero: Any = True) -> None:
    for weight in Optimizer(t, optimizer).weights():
        _clear_gradient(t, weight, t.truth(set_to_zero))


@rule(paddle.nn.Layer.clear_gradients)
def _clear_layer(t: Tracer, layer: paddle.nn.Layer, set_to_zero: Any = True) -> None:
    for traced in filter(t.recording.learns, t.call(t.attribute(layer, "parameters"), [])):
        _clear_gradient(t, traced.source, t.truth(set_to_zero))


@rule(*(kind.step for kind in KINDS))
def _step(t: Tracer, optimizer: Any) -> None:
    Optimizer(t, optimizer).step()


class MinimizeResult:
    """Stands for what `minimize` returns. Code that uses it is left to Paddle."""


@rule(paddle.optimizer.Optimizer.minimize)
def _minimize(t: Tracer, optimizer: Any, loss: Any, *args: Any, **kwargs: Any) -> MinimizeResult:
    """Outside a static graph it only steps, by the gradients that `backward` has left."""
    if not isinstance(loss, Traced) or any(x is not None for x in (*args, *kwargs.values())):
        raise Unsupported("minimize is given more than a loss")
    _step(t, optimizer)
    return t.made(MinimizeResult())


rule(paddle.optimizer.Optimizer.get_lr)(rate_of)


@rule(paddle.optimizer.Optimizer.set_lr)
def _set_rate(t: Tracer, optimizer: Any, value: Any) -> None:
    if not t.call(isinstance, [value, int | float]) or private.scheduler_of(optimizer):
        raise Invalid("set_lr needs a number, and no scheduler")
    rate, table = t.compute(float, value), vars(optimizer)
    effect = Effect(partial(type(optimizer).set_lr, optimizer), rate, optimizer.get_lr, [table])
    t.write_entry(table, private.named("learning_rate"), effect)
