"""A Paddle optimizer's step. It is made on its own state, so Paddle can go on from it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import paddle
from paddle import nn
from paddle.optimizer import SGD, Adam, AdamW, Momentum, RMSProp

from parl_dqn._common.ownership import is_unpatched
from parl_dqn._paddle import private
from parl_dqn.compiler.frontend.checking import STEPPING
from parl_dqn.compiler.frontend.guard_kernels import ATTRIBUTE, ENTRY
from parl_dqn.compiler.frontend.guards import MISSING, Live
from parl_dqn.compiler.frontend.tracer import Tracer
from parl_dqn.compiler.frontend.values import Traced
from parl_dqn.compiler.graph import Node, Unsupported
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops import optimizers as formulas
from parl_dqn.compiler.ops.memory import Change, Within, constant
from parl_dqn.compiler.ops.ties import TIES

KINDS = Adam, AdamW, RMSProp, SGD, Momentum
_UNUSUAL = "amsgrad", "lr_ratio", "use_multi_tensor"
_CLIPS = type(None), nn.ClipGradByGlobalNorm, nn.ClipGradByNorm, nn.ClipGradByValue


def rate_of(t: Tracer, optimizer: Any) -> Any:
    """It is read for each run, unless the trace has set it."""
    name = private.named("learning_rate")
    if t.has_written(optimizer, name):
        return t.attribute(optimizer, name)
    if (scheduler := private.scheduler_of(optimizer)) and t.has_written(scheduler, "last_lr"):
        return t.call(t.attribute(optimizer, name), [])
    return Live(optimizer.get_lr(), optimizer.get_lr)


class Optimizer:
    """One without groups of parameters is taken as one group."""

    def __init__(self, t: Tracer, optimizer: Any) -> None:
        self._t, self._optimizer, self._kind = t, optimizer, t.attribute(optimizer, "__class__")
        if self._kind not in KINDS:
            raise Unsupported(f"the optimizer {self._kind.__name__} has no compiled form")
        entries = [*t.iterate(self._option({}, "parameter_list"))]
        self._groups: list[tuple[dict[str, Any], list[Traced]]] = [({}, entries)]
        if isinstance(entries[0], dict):
            groups = [*t.iterate(self._option({}, "param_groups"))]
            self._groups = [(x, [*t.iterate(t.subscript(x, "params"))]) for x in groups]
        names = [x.source.name for _, members in self._groups for x in members]
        if len(set(names)) != len(names):
            raise Unsupported("two parameters have the same name")

    def require_own_methods(self) -> None:
        """For a caller that does their work without calling them."""
        for name in ("step", "clear_grad"):
            method = self._t.attribute(self._optimizer, name)
            is_bound = getattr(method, "__self__", None) is self._optimizer
            if not (is_bound and method.__name__ == name and is_unpatched(method)):
                raise Unsupported(f"the optimizer has a {name} of its own")

    def weights(self) -> list[paddle.Tensor]:
        """Those that are not frozen."""
        members = [traced for _, members in self._groups for traced in members]
        return [traced.source for traced in members if self._t.recording.learns(traced)]

    def step(self, max_norm: Any = None) -> None:
        """The joint norm of the gradients is first brought down to `max_norm`."""
        t, recording = self._t, self._t.recording
        for name in STEPPING:
            if t.guards.read(ENTRY, vars(self._optimizer), name) is not MISSING:
                raise Unsupported(f"the optimizer has a {name} of its own")
        found = {id(weight): recording.gradient(weight) for weight in self.weights()}
        gradients = {key: g.current() for key in recording.tensors if (g := found.get(key))}
        if not gradients:
            raise Unsupported("the optimizer holds none of the weights that have a gradient")
        norm = formulas.joint_norm([*gradients.values()])
        recording.checks.append(Within()(norm))
        limit = None if max_norm is None else recording.number(max_norm)
        scale = constant(1.0) if limit is None else formulas.shrinking(norm, limit)
        rate, states = recording.number(rate_of(t, self._optimizer)), self._states()
        recording.note_step(self._optimizer, gradients, scale)
        for group, members in self._groups:
            learning = [traced for traced in members if id(traced.source) in gradients]
            trained = [
                self._trained(group, traced, gradients[id(traced.source)], scale, rate, states)
                for traced in learning
            ]
            self._clip(group, learning, trained)
            for traced, one in zip(learning, trained):
                one.regularize(self._l2(group, traced.source))
            written = {x.node: x for w in learning for x in (w, *states[id(w.source)].values())}
            for change in self._formula(group)(trained):
                recording.write_together(
                    {written[old]: x for old, x in change.values.items()}, change
                )

    def _states(self) -> dict[int, dict[str, Traced]]:
        t, optimizer, states = self._t, self._optimizer, {}
        tables = private.accumulator_tables(optimizer)
        for weight, state in zip(
            private.parameters_of(optimizer), private.accumulators_of(optimizer)
        ):
            for kind, tensor in state.items():
                t.guards.add(ENTRY, tables, kind, tables[kind])
                t.guards.add(ENTRY, tables[kind], weight.name, tensor)
            states[id(weight)] = {k: t.recording.state(tensor) for k, tensor in state.items()}
        self._option({}, "accumulators")
        return states

    def _trained(
        self, group: Any, weight: Traced, gradient: Node, scale: Node, rate: Node, states: Any
    ) -> formulas.Trained:
        t, decay = self._t, 0.0
        own = t.guards.read(ATTRIBUTE, weight.source, "optimize_attr")
        if own is not MISSING and (factor := t.pinned(t.subscript(own, "learning_rate"))) != 1:
            rate = rate * factor
        if self._kind is AdamW:
            decays = self._option({}, "apply_decay_param_fun")
            if decays is None or t.truth(t.call(decays, [weight.source.name])):
                decay = t.pinned(self._option(group, "weight_decay"))
        state = {kind: traced.node for kind, traced in states[id(weight.source)].items()}
        return formulas.Trained(weight.node, gradient, scale, rate, state, decay)

    def _clip(self, group: Any, weights: list[Traced], trained: list[formulas.Trained]) -> None:
        t, clip = self._t, self._option(group, "grad_clip")
        if type(clip) not in _CLIPS:
            raise Unsupported(f"the optimizer's {type(clip).__name__} has no compiled form")
        if clip is None:
            return
        pairs = zip(weights, trained)
        clipped = [(x, one) for x, one in pairs if t.guards.read(ATTRIBUTE, x.source, "need_clip")]
        trained = [one for _, one in clipped]
        if isinstance(clip, nn.ClipGradByValue):
            low, high = (t.pinned(t.attribute(clip, end)) for end in ("min", "max"))
            for one in trained:
                one.gradient, one.scale = e.clip(one.scale * one.gradient, low, high), e.copy(1.0)
            return
        limit = t.recording.number(t.attribute(clip, "clip_norm"))
        is_joint = isinstance(clip, nn.ClipGradByGlobalNorm)
        for part in filter(None, [trained] if is_joint else [[one] for one in trained]):
            norm = formulas.joint_norm([one.gradient for one in part]) * part[0].scale
            scale = part[0].scale * formulas.shrinking(norm, limit)
            for one in part:
                one.scale = scale
        for weight, one in clipped if is_joint and TIES.clips_in_place else ():
            t.recording.write(t.recording.gradients[id(weight.source)][1], one.gradient * one.scale)

    def _l2(self, group: Any, weight: paddle.Tensor) -> float:
        t = self._t
        if (regularizer := t.guards.read(ATTRIBUTE, weight, "regularizer")) in (None, MISSING):
            regularizer = t.attribute(self._optimizer, "regularization")
        if regularizer is None:
            return t.pinned(self._option(group, "regularization_coeff")) or 0.0  # Momentum's
        if type(regularizer) is not paddle.regularizer.L2Decay:
            raise Unsupported("the optimizer's weight decay is not L2")
        return t.pinned(t.attribute(regularizer, private.named("coeff")))

    def _formula(self, group: Any) -> Callable[[Any], list[Change]]:
        def options(*names: str) -> dict[str, Any]:
            return {name: self._t.pinned(self._option(group, name)) for name in names}

        unusual = [name for name in _UNUSUAL if self._option(group, name) not in (None, False)]
        if unusual or self._option(group, "rescale_grad") not in (None, 1):
            name = [*unusual, "rescale_grad"][0]
            raise Unsupported(f"the optimizer's {name} has no compiled form")
        if self._kind in (Adam, AdamW):
            return partial(formulas.adam, **options("beta1", "beta2", "epsilon"))
        if self._kind is RMSProp:
            return partial(formulas.rmsprop, **options("rho", "epsilon", "momentum", "centered"))
        names = ("momentum", "use_nesterov") if self._kind is Momentum else ()
        return partial(formulas.sgd, **options(*names))

    def _option(self, group: dict[str, Any], name: str) -> Any:
        """Paddle leaves the last group's values in the optimizer's own attributes."""
        for table in (group, self._option({}, "default_dict")) if group else ():
            if self._t.contains(table, name):
                return self._t.subscript(table, name)
        return self._t.attribute(self._optimizer, private.named(name), None)
