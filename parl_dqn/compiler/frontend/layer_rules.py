"""Paddle's layers in a trace. Most need no rule, since their `forward` is traced like any other."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from paddle import nn

from parl_dqn._paddle import private
from parl_dqn.compiler.frontend.effects import Effect
from parl_dqn.compiler.frontend.guard_kernels import ATTRIBUTE, ENTRY
from parl_dqn.compiler.frontend.guards import MISSING, in_class
from parl_dqn.compiler.frontend.in_place_rules import set_value
from parl_dqn.compiler.frontend.operators import OPERATIONS
from parl_dqn.compiler.frontend.tensor_rules import apply
from parl_dqn.compiler.frontend.tracer import Tracer, rule
from parl_dqn.compiler.frontend.values import Traced
from parl_dqn.compiler.graph import Invalid, Unsupported
from parl_dqn.compiler.ops.normalization import batch_norm
from parl_dqn.compiler.ops.recurrence import recurrent_layers
from parl_dqn.compiler.ops.windows import padding_by

_WITHOUT_WEIGHTS = nn.Flatten, nn.Dropout, nn.Identity, nn.Unflatten
_STATELESS_MODULES = nn.ReLU.__module__, nn.MSELoss.__module__, nn.MaxPool2D.__module__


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


@rule(nn.Layer.__setattr__)
def _set_member(t: Tracer, layer: nn.Layer, name: str, value: Any) -> None:
    """Paddle keeps a tensor among the layer's buffers."""
    parameters, layers, buffers = (vars(layer)[table] for table in private.MEMBER_TABLES)
    is_part = isinstance(value, nn.Layer) or hasattr(getattr(value, "source", None), "trainable")
    if (
        is_part
        or name in parameters
        or name in layers
        or in_class(type(layer), name) is not MISSING
    ):
        raise Unsupported(f"it changes the layer's {name}")
    if not isinstance(value, Traced) and name not in buffers:
        t.store_attribute(layer, name, value)
        return
    if not isinstance(value, Traced | None):
        raise Invalid(f"the buffer {name} is given what is not a tensor")
    if value is None and t.attribute(layer, name) is None:  # as a Model's set_state_dict does
        return
    containers = vars(layer), buffers, private.unsaved_buffers(layer)
    apply = partial(nn.Layer.__setattr__, layer, name)
    t.write_entry(vars(layer), name, Effect(apply, value, partial(buffers.get, name), containers))
    t.changed.add(id(buffers))


def _switch(training: bool, t: Tracer, model: nn.Layer) -> nn.Layer:
    guard_members(t, model)
    for layer in model.sublayers(include_self=True):
        t.store_attribute(layer, "training", training)
    return model


rule(nn.Layer.train)(partial(_switch, True))
rule(nn.Layer.eval)(partial(_switch, False))


def _new_layer(t: Tracer, kind: type, /, *args: Any, **kwargs: Any) -> nn.Layer:
    """One that makes no weights, as for `nn.ReLU()(x)` and for a slice of a Sequential."""
    if kind in (nn.Sequential, nn.LayerList):
        return t.made(kind(*args) if kind is nn.Sequential else kind([*t.iterate(*args)]))
    if kind in (nn.PReLU, nn.HSigmoidLoss) or not (
        kind in _WITHOUT_WEIGHTS or kind.__module__ in _STATELESS_MODULES
    ):
        raise Unsupported(f"it makes a {kind.__name__}")
    return t.made(t.bind(kind, args, kwargs)())


OPERATIONS[type] = _new_layer


def guard_members(t: Tracer, model: nn.Layer, with_buffers: bool = False) -> None:
    """Its layers and weights must stay the same objects, and so must the buffers that it saves."""
    for layer in model.sublayers(include_self=True):
        for name in private.MEMBER_TABLES[: 2 + with_buffers]:
            table = t.attribute(layer, name)
            for key in set(t.guards.keys(table)) - private.unsaved_buffers(layer):
                if t.has_written(layer, key):
                    raise Unsupported(f"it lists the layer's {key} after it has replaced that")
                t.guards.add(ENTRY, table, key, table[key])


def _listing(function: Callable[..., Any], t: Tracer, layer: nn.Layer, *a: Any, **k: Any) -> Any:
    guard_members(t, layer)
    found = t.bind(partial(function, layer), a, k)()
    values = t.made([t.taken_in(value) for value in found])
    return values if isinstance(found, list) else t.iterate(values)


for _name in ("parameters", "sublayers", "children"):
    for _function in (getattr(nn.Layer, _name), getattr(nn.Layer, f"named_{_name}")):
        rule(_function)(partial(_listing, _function))


@rule(nn.Layer.state_dict)
def _state_dict(t: Tracer, model: nn.Layer, /, *args: Any, **kwargs: Any) -> Any:
    guard_members(t, model, with_buffers=True)
    layers, name = private.layers_of(model), private.named("state_dict_hooks")
    if args or kwargs or any(t.truth(t.attribute(layer, name)) for layer in layers):
        raise Unsupported("state_dict has an argument or a hook")
    state = nn.Layer.state_dict(model)
    return t.made(type(state)((key, t.taken_in(tensor)) for key, tensor in state.items()))


@rule(nn.Layer.set_state_dict)
def _set_state_dict(t: Tracer, model: nn.Layer, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
    tensors, values = _state_dict(t, model), t.entries(state_dict)
    if args or kwargs or tensors.keys() != values.keys():
        raise Unsupported("set_state_dict is given an option, or other names than the layer's")
    for key, tensor in tensors.items():
        set_value(t, tensor, values[key])
    return t.made([]), t.made([])  # the missing names, and the unexpected ones


# These call Paddle's internals.


@rule(nn.Conv2D.forward)
def _convolve(t: Tracer, layer: nn.Layer, x: Any) -> Any:
    mode, *options = (t.attribute(layer, name) for name in private.CONV_OPTIONS)
    if mode != "zeros":
        return t.call_python(inspect.unwrap(nn.Conv2D.forward), [layer, x], {})
    weights = t.attribute(layer, "weight"), t.attribute(layer, "bias")
    stride, padding, method, *rest = options
    return apply("nn.functional.conv2d", t, x, *weights, stride, padding_by(method, padding), *rest)


@rule(nn.MSELoss.forward)
def _mse(t: Tracer, layer: nn.Layer, input: Any, label: Any) -> Any:
    return apply("nn.functional.mse_loss", t, input, label, t.attribute(layer, "reduction"))


@rule(nn.RNNCellBase.get_initial_states)
def _first_state(
    t: Tracer, cell: nn.Layer, batch_ref: Any, shape: Any = None, *, batch_dim_idx: int = 0
) -> Any:
    shape = t.pinned(t.attribute(cell, "state_shape") if shape is None else shape)
    if isinstance(shape[0], int):
        return apply("zeros", t, [batch_ref.node.shape[batch_dim_idx], *shape])
    return tuple(_first_state(t, cell, batch_ref, x, batch_dim_idx=batch_dim_idx) for x in shape)


@rule(private.KERNELS.rnn)
def _recur(t: Tracer, x: Any, states: Any, weights: Any, lengths: Any, _: Any, *rest: Any) -> Any:
    dropout, is_two_way, _, _, layers, mode, _, is_test = t.pinned(rest)
    if lengths is not None or (dropout and layers > 1 and not is_test):
        raise Unsupported("it has a sequence_length, or dropout between its layers")
    given = [x, t.plain(states), t.plain(weights), mode, 1 + is_two_way]
    out, *lasts = t.recording.apply(recurrent_layers, given, {})
    return out, None, t.made(lasts)


@rule(private.KERNELS.batch_norm)
def _batch_norm(t: Tracer, x: Any, mean: Any, variance: Any, *rest: Any) -> Any:
    weight, bias, is_test, momentum, epsilon, layout, by_running, always_learns = rest
    by_batch = not (t.truth(is_test) or t.truth(by_running))
    if not (by_batch or t.truth(by_running)) and t.truth(always_learns):
        raise Unsupported("it goes by the batch in evaluation mode")
    given = [x, (mean, variance), weight, bias, momentum, epsilon, layout, by_batch]
    out, *moved = t.recording.apply(batch_norm, t.plain(given), {})
    for old, new in zip((mean, variance), moved):
        set_value(t, old, new)
    return (out,) + (None,) * 5
