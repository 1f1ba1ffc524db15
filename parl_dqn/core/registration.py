"""Refusing layers that Paddle would not find in a model, or would not copy."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import paddle
from paddle import nn

from parl_dqn._common.errors import InputError

_CONTAINERS = list, tuple, dict, set, deque
_DROPOUTS = nn.Dropout, nn.Dropout2D, nn.Dropout3D, nn.AlphaDropout
_WITH_FLAT_COPIES = nn.LSTM, nn.GRU, nn.SimpleRNN  # Paddle's own, for cuDNN


def require_registered(model: Any) -> None:
    """Paddle would neither train nor save those in a plain list or dict, nor switch their mode."""
    if not isinstance(model, nn.Layer):
        return
    layers = model.sublayers(include_self=True)
    known = {*map(id, layers), *map(id, model.parameters())}
    for layer in (layer for layer in layers if not isinstance(layer, _WITH_FLAT_COPIES)):
        for name, value in vars(layer).items():
            if isinstance(value, _CONTAINERS) and any(
                id(x) not in known for x in _parts(value, set())
            ):
                raise InputError(
                    f"{type(layer).__name__}.{name} keeps layers or parameters in a plain "
                    f"{type(value).__name__}, where Paddle would not train or save them; use "
                    "nn.LayerList, nn.LayerDict or nn.ParameterList"
                )


def require_copyable(model: nn.Layer) -> None:
    layers = model.sublayers(include_self=True)
    for layer in (x for x in layers if hasattr(x.forward, "dygraph_function")):
        raise InputError(
            f"{type(layer).__name__} is under paddle.jit.to_static, so it cannot be copied into a "
            "target network; leave that out, as the model is compiled anyway"
        )


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    """The parameters and the dropout layers in it, however deep."""
    if isinstance(value, nn.Layer):
        yield from value.parameters()
        yield from (x for x in value.sublayers(include_self=True) if isinstance(x, _DROPOUTS))
    elif isinstance(value, paddle.Tensor) and hasattr(value, "trainable"):
        yield value
    elif isinstance(value, _CONTAINERS) and id(value) not in seen:
        seen.add(id(value))
        for item in value.values() if isinstance(value, dict) else value:
            yield from _parts(item, seen)
