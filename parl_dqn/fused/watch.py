"""Noticing, in a few microseconds, that a model or an optimizer is no longer what was fused."""

from itertools import chain
from operator import attrgetter
from typing import Any

import paddle

_TRAINING_OPTIONS = attrgetter("stop_gradient", "regularizer")
_ADDRESS = paddle.Tensor.data_ptr
_OPTIONS = ("regularization", "_grad_clip", "_beta1", "_beta2", "_epsilon")


class Watch:
    """Sees replaced layers, weights and forwards, new hooks, frozen weights and moved memory."""

    def __init__(self, model: paddle.nn.Layer, optimizer: Any = None) -> None:
        self._model = model
        layers = model.sublayers(include_self=True)
        tables = [
            table
            for layer in layers
            for table in (layer._sub_layers, layer._parameters)
            # Of the empty tables, a forward reads only a Sequential's.
            if table or isinstance(layer, paddle.nn.Sequential)
        ]
        self._sized = [
            table
            for layer in layers
            for table in (vars(layer), layer._forward_pre_hooks, layer._forward_post_hooks)
        ]
        self._parameters = model.parameters()
        self._tensors = list(self._parameters)
        self._optimizer = optimizer
        if optimizer is not None:
            accumulators = list(getattr(optimizer, "_accumulators", {}).values())
            tables += accumulators
            self._tensors += [tensor for table in accumulators for tensor in table.values()]
            self._sized.append(vars(optimizer))
        self._members = [table.values() for table in tables]
        self._kept = list(chain(*self._members))  # so that no id is reused
        self._seen = self._look()
        self._addresses = [*map(_ADDRESS, self._tensors)]

    def unmoved(self) -> bool:
        return [*map(_ADDRESS, self._tensors)] == self._addresses

    def unchanged(self) -> bool:
        return self._look() == self._seen and self.unmoved()

    def _look(self) -> list[Any]:
        seen = [
            type(self._model).forward,
            *map(id, chain(*self._members)),
            *map(len, self._sized),
            *map(_TRAINING_OPTIONS, self._parameters),
        ]
        if self._optimizer is not None:
            seen += map(id, map(vars(self._optimizer).get, _OPTIONS))
        return seen
