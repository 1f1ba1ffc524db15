"""Paddle's layers in a trace. Most need no rule, since their `forward` is traced like any other."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from paddle import nn

from parl_dqn._common.means import column_name
from parl_dqn._paddle import private
from parl_dqn.compiler.frontend.guard_kernels import ATTRIBUTE, ENTRY
from parl_dqn.compiler.frontend.guards import Live
from parl_dqn.compiler.frontend.recording import Traced
from parl_dqn.compiler.frontend.tensor_rules import apply
from parl_dqn.compiler.frontend.tracer import Manager, Tracer, rule
from parl_dqn.compiler.graph import Unsupported
from parl_dqn.core.algorithm import Algorithm
from parl_dqn.core.model import evaluating


@rule(nn.Layer.__call__)
def _call(t: Tracer, layer: nn.Layer, /, *args: Any, **kwargs: Any) -> Any:
    before, after = (vars(layer)[name] for name in private.FORWARD_HOOKS)
    if not (t.truth(before) or t.truth(after)):
        return t.call(t.attribute(layer, "forward"), args, kwargs)
    if private.has_hooks_with_keywords(layer):
        raise Unsupported("a forward hook takes keywords")
    for hook in t.entries(before).values():
        if (result := t.call(hook, [layer, args])) is not None:
            args = result if isinstance(result, tuple) else (result,)
    out = t.call(t.attribute(layer, "forward"), args, kwargs)
    for hook in t.entries(after).values():
        if (result := t.call(hook, [layer, args, out])) is not None:
            out = result
    return out


@rule(nn.Layer.__getattr__)
def _member(t: Tracer, layer: nn.Layer, name: str) -> Any:
    for table in private.MEMBER_TABLES:
        if name in vars(layer).get(table, ()):
            return t.subscript(t.attribute(layer, table), name)
    return t.guards.read(ATTRIBUTE, layer, name)  # which must stay MISSING


def guard_members(t: Tracer, model: nn.Layer) -> None:
    """Its layers, weights and buffers must stay the same objects."""
    for layer in model.sublayers(include_self=True):
        for name in private.MEMBER_TABLES:
            table = t.attribute(layer, name)
            for key in t.guards.keys(table):
                t.guards.add(ENTRY, table, key, table[key])


def _listing(function: Callable[..., Any], t: Tracer, layer: nn.Layer, *a: Any, **k: Any) -> Any:
    guard_members(t, layer)
    found = function(layer, *t.pinned(a), **{key: t.pinned(value) for key, value in k.items()})
    values = t.made([t.taken_in(value) for value in found])
    return values if isinstance(found, list) else t.iterate(values)


for _name in ("parameters", "sublayers", "children"):
    for _function in (getattr(nn.Layer, _name), getattr(nn.Layer, f"named_{_name}")):
        rule(_function)(partial(_listing, _function))


@rule(evaluating)
def _evaluating(t: Tracer, model: nn.Layer) -> Manager:
    def enter() -> Callable[[], None]:
        before = t.overrides
        layers = model.sublayers(include_self=True)
        t.overrides = before | {(id(layer), "training"): False for layer in layers}
        return lambda: setattr(t, "overrides", before)

    return Manager(enter)


@rule(Algorithm.log)
def _log(t: Tracer, algorithm: Algorithm, name: str, value: Any) -> None:
    name = column_name("log", t.pinned(name))
    mean: Any
    if isinstance(value, Traced):
        mean = apply("mean", t, apply("cast", t, value, "float32")).node
    else:  # in float32, a large count would be rounded
        number = t.compute(lambda x: float(np.mean(np.asarray(x), dtype=float)), value)
        mean = number.read if isinstance(number, Live) else lambda: number
    t.recording.logs.append((algorithm, name, mean))


# These call Paddle's internals.


@rule(nn.Conv2D.forward)
def _convolve(t: Tracer, layer: nn.Layer, x: Any) -> Any:
    mode, *options = (t.attribute(layer, name) for name in private.CONV_OPTIONS)
    if mode != "zeros":
        raise Unsupported(f"a Conv2D has padding_mode={mode!r}")
    weights = t.attribute(layer, "weight"), t.attribute(layer, "bias")
    stride, padding, method, *rest = options
    padding = padding if method == "EXPLICIT" else method
    return apply("nn.functional.conv2d", t, x, *weights, stride, padding, *rest)


@rule(nn.MSELoss.forward)
def _mse(t: Tracer, layer: nn.Layer, input: Any, label: Any) -> Any:
    return apply("nn.functional.mse_loss", t, input, label, t.attribute(layer, "reduction"))


@rule(nn.RNNCellBase.get_initial_states)
def _first_state(t: Tracer, cell: nn.Layer, batch_ref: Any, shape: Any = None) -> Any:
    shape = t.pinned(t.attribute(cell, "state_shape") if shape is None else shape)
    if isinstance(shape[0], int):
        return apply("zeros", t, [t.length(batch_ref), *shape])
    return tuple(_first_state(t, cell, batch_ref, part) for part in shape)


@rule(nn.BatchNorm2D.forward)
def _batch_norm(t: Tracer, layer: nn.Layer, input: Any) -> Any:
    values = [t.attribute(layer, name, None) for name in private.BATCH_NORM_ARGUMENTS]
    return apply("nn.functional.batch_norm", t, input, *values)
