"""Changes to a tensor in a trace. It gets a new node, and its views may not be used again."""

from functools import partial
from typing import Any

import paddle

from parl_dqn.compiler.frontend.tensor_rules import METHODS, PROPERTIES, apply
from parl_dqn.compiler.frontend.tracer import Tracer, rule
from parl_dqn.compiler.frontend.values import Traced
from parl_dqn.compiler.graph import Invalid
from parl_dqn.compiler.ops.arithmetic import detach
from parl_dqn.compiler.ops.ties import TIES


def overwrite(t: Tracer, tensor: Traced, new: Traced) -> Traced:
    if (new.node.shape, new.node.dtype) != (tensor.node.shape, tensor.node.dtype):
        raise Invalid("it would change a tensor's shape or dtype in place")
    if tensor.data_of is None:
        t.recording.write(tensor, new.current())
    else:
        fresh = _data(t, set_value(t, tensor.data_of, new))
        tensor.node, tensor.writes = fresh.node, fresh.writes
    return tensor


def _data(t: Tracer, tensor: Traced) -> Traced:
    if TIES.data_is_itself:
        return tensor
    node = detach(tensor.current())
    return Traced(node, storage=tensor.storage, writes=tensor.writes, data_of=tensor)


def _in_place(name: str, t: Tracer, tensor: Traced, /, *args: Any, **kwargs: Any) -> Traced:
    return overwrite(t, tensor, apply(name, t, tensor, *args, **kwargs))


def _set_items(t: Tracer, tensor: Traced, key: Any, value: Any) -> None:
    overwrite(t, tensor, apply("Tensor.__setitem__", t, tensor, key, value))


def set_value(t: Tracer, tensor: Traced, value: Any) -> Traced:
    """No gradient knows of it."""
    before, t.recording.with_gradients = t.recording.with_gradients, False
    overwrite(t, tensor, apply("to_tensor", t, value))
    t.recording.with_gradients = before
    return tensor


@rule(paddle.assign)
def _assign(t: Tracer, x: Any, output: Traced | None = None) -> Traced:
    copy = apply("clone" if isinstance(x, Traced) else "to_tensor", t, x)
    return copy if output is None else overwrite(t, output, copy)


PROPERTIES["data"] = _data
METHODS.update(
    {
        f"{name}_": partial(_in_place, name)
        for name in ("add", "subtract", "multiply", "divide", "scale", "clip", "masked_fill")
    },
    __setitem__=_set_items,
    set_value=lambda t, tensor, value: set_value(t, tensor, value) and None,
    copy_=lambda t, tensor, x, blocking=True: set_value(t, tensor, x),
    fill_=partial(_in_place, "full_like"),
    zero_=partial(_in_place, "zeros_like"),
)
