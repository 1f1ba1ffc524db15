"""Reading a Paddle optimizer. The step is made on its own state, so Paddle can go on from it."""

import itertools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import paddle
from paddle import nn
from paddle.optimizer import SGD, Adam, AdamW, Momentum, RMSProp

from parl_dqn._common.ownership import is_unpatched
from parl_dqn._paddle import private
from parl_dqn.compiler.frontend.guard_kernels import ATTRIBUTE, ENTRY, ITEM
from parl_dqn.compiler.frontend.tracer import Tracer
from parl_dqn.compiler.graph import Node, Unsupported
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops import optimizers as formulas
from parl_dqn.compiler.ops.memory import Within

# The number that each weight's next gradient hook will get, unless someone else adds one first.
_next_hook: dict[int, Iterator[int]] = {}


class Optimizer:
    """That of `owner`, which also has `max_grad_norm`."""

    def __init__(self, t: Tracer, owner: Any) -> None:
        self._t, self._owner = t, owner
        self._optimizer = optimizer = t.attribute(owner, "optimizer")
        kind = t.attribute(optimizer, "__class__")
        if kind not in (Adam, AdamW, RMSProp, SGD, Momentum):
            raise Unsupported(f"the optimizer {kind.__name__} has no compiled form")
        for name in ("step", "clear_grad"):
            method = t.attribute(optimizer, name)
            bound = getattr(method, "__self__", None) is optimizer
            if not (bound and method.__name__ == name and is_unpatched(method)):
                raise Unsupported(f"the optimizer has a {name} of its own")
        entries = self._option("parameter_list", pinned=False)
        self.weights: list[paddle.Tensor] = list(entries)
        t.pinned(t.length(entries))
        for index, weight in enumerate(entries):
            t.guards.add(ITEM, entries, index, weight)
        if not all(isinstance(weight, paddle.Tensor) for weight in self.weights):
            raise Unsupported("the optimizer has groups of parameters")
        if len({weight.name for weight in self.weights}) != len(self.weights):
            raise Unsupported("two parameters have the same name")
        self._formula, self._l2, self._decay = self._read_formula(kind)
        self._clip = self._option("grad_clip", pinned=False)
        if type(self._clip) not in (type(None), nn.ClipGradByGlobalNorm, nn.ClipGradByValue):
            raise Unsupported(f"the optimizer's {type(self._clip).__name__} has no compiled form")

    def require_plain(self, weights: Sequence[paddle.Tensor]) -> None:
        """Of those that get a gradient."""
        t, held = self._t, set(map(id, self.weights))
        for weight in weights:
            if id(weight) not in held:
                raise Unsupported(
                    "the loss depends on a weight that is neither in the optimizer nor frozen"
                )
            rate = t.subscript(t.guards.read(ATTRIBUTE, weight, "optimize_attr"), "learning_rate")
            own = t.guards.read(ATTRIBUTE, weight, "regularizer") is not None
            unclipped = self._clip and not t.guards.read(ATTRIBUTE, weight, "need_clip")
            if t.pinned(rate) != 1 or own or unclipped:
                raise Unsupported("a parameter has its own regularizer, clipping or learning rate")
        if t.guards.require(partial(_have_hooks, weights, [*map(_hook_counter, weights)])):
            raise Unsupported("a parameter has had a gradient hook")

    def step(self, gradients: dict[int, Node]) -> tuple[Node, list[Node]]:
        """Given them by the ids of their weights: a check of their norm, and the stores."""
        t, owner = self._t, self._owner
        rate = t.recording.feed(self._optimizer.get_lr)
        limit = t.recording.feed(
            lambda: math.inf if owner.max_grad_norm is None else owner.max_grad_norm
        )
        norm = formulas.joint_norm(list(gradients.values()))
        if isinstance(self._clip, nn.ClipGradByGlobalNorm):
            limit = e.minimum(limit, t.pinned(t.attribute(self._clip, "clip_norm")))
        scale = e.where(e.less(limit, norm), e.divide(limit, norm), 1)

        trained, tables = [], private.accumulator_tables(self._optimizer)
        for weight, state in zip(self.weights, private.accumulators_of(self._optimizer)):
            if id(weight) not in gradients:
                continue
            for kind, tensor in state.items():
                t.guards.add(ENTRY, tables, kind, tables[kind])
                t.guards.add(ENTRY, tables[kind], weight.name, tensor)
            nodes = {kind: t.recording.stored(tensor, False) for kind, tensor in state.items()}
            node = t.recording.tensor(weight).node
            one = formulas.Trained(node, gradients[id(weight)], scale, rate, nodes, self._decay)
            if isinstance(self._clip, nn.ClipGradByValue):
                ends = (t.pinned(t.attribute(self._clip, end)) for end in ("min", "max"))
                one.gradient, one.scale = e.clip(scale * one.gradient, *ends), e.copy(1.0)
            one.regularize(self._l2)
            trained.append(one)
        self._option("accumulators", pinned=False)
        return Within()(norm), self._formula(trained)

    def _read_formula(self, kind: type) -> tuple[Callable[[Any], list[Node]], float, float]:
        """The formula, the L2 coefficient, and AdamW's decay."""
        unusual = "amsgrad", "lr_ratio", "apply_decay_param_fun", "use_multi_tensor"
        for name in unusual:
            if self._option(name, pinned=False) not in (None, False):
                raise Unsupported(f"the optimizer's {name} has no compiled form")
        l2 = 0.0
        if (regularizer := self._t.attribute(self._optimizer, "regularization")) is not None:
            if type(regularizer) is not paddle.regularizer.L2Decay:
                raise Unsupported("the optimizer's weight decay is not L2")
            l2 = self._t.pinned(self._t.attribute(regularizer, private.named("coeff")))
        if kind in (Adam, AdamW):
            options = self._options("beta1", "beta2", "epsilon")
            return partial(formulas.adam, **options), l2, self._option("weight_decay") or 0.0
        if kind is RMSProp:
            options = self._options("rho", "epsilon", "momentum", "centered")
            return partial(formulas.rmsprop, **options), l2, 0.0
        if kind is SGD:
            return formulas.sgd, l2, 0.0
        if self._option("rescale_grad") != 1:
            raise Unsupported("the optimizer's rescale_grad has no compiled form")
        l2 += self._option("regularization_coeff")
        return partial(formulas.sgd, **self._options("momentum", "use_nesterov")), l2, 0.0

    def _options(self, *names: str) -> dict[str, Any]:
        return {name: self._option(name) for name in names}

    def _option(self, name: str, pinned: bool = True) -> Any:
        value = self._t.attribute(self._optimizer, private.named(name), None)
        return self._t.pinned(value) if pinned else value


def _hook_counter(weight: paddle.Tensor) -> Iterator[int]:
    if (key := id(weight)) not in _next_hook:
        _next_hook[key] = itertools.count()
        weakref.finalize(weight, _next_hook.pop, key)
    return _next_hook[key]


def _have_hooks(weights: Sequence[paddle.Tensor], counters: Sequence[Iterator[int]]) -> bool:
    """Paddle does not list a tensor's gradient hooks, but it numbers them."""
    return private.take_hook_numbers(weights) != [*map(next, counters)]
