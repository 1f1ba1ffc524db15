"""The forward and backward plans of one network at one batch size."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from parl_dqn.fused.layers import Affine, Layout, view
from parl_dqn.fused.plan import Matrix, Plan, buffer, offsets
from parl_dqn.fused.plan_kernels import RELU_GRADIENT, SCALE_PIXELS, ZERO


class _Applied(NamedTuple):
    layer: Affine
    source: np.ndarray
    result: np.ndarray


class Pass:
    """Owns the activations, which the backward plan reads as the last `forward` left them."""

    def __init__(
        self, layout: Layout, size: int, scale: bool, gradients: Mapping[int, np.ndarray]
    ) -> None:
        self._size = size
        self._gradients = gradients  # by the id of their parameter
        self._forward = Plan()
        self._input = features = buffer(size, *layout.obs_shape)
        if scale:
            self._input = np.zeros(features.shape, np.uint8)
            self._forward.elementwise(SCALE_PIXELS, features, self._input)
        self._trunk = self._apply(layout.trunk, features)
        if self._trunk:
            features = self._trunk[-1].result
        self._streams = [self._apply(stream, features) for stream in layout.streams]
        self._out = self._streams[0][-1].result
        if len(self._streams) == 2:
            self._join_streams()

    def forward(self, obs: np.ndarray) -> np.ndarray:
        """The network's output, in a buffer that the next call overwrites."""
        self._input[...] = obs
        self._forward.run()
        return self._out

    @cached_property
    def out_gradient(self) -> np.ndarray:
        """Where the loss leaves its gradient by the output, for `backward`."""
        return buffer(*self._out.shape)

    def backward(self) -> None:
        self._backward.run()

    def _apply(self, chain: list[Affine], source: np.ndarray) -> list[_Applied]:
        applied = []
        for layer in chain:
            result = buffer(self._size, layer.out_size)
            self._forward.product(
                self._patches(layer, source),
                _weights(layer, view(layer.weight)),
                Matrix.of(result, layer.width),
                bias=view(layer.bias),
                relu=layer.relu,
            )
            applied.append(_Applied(layer, source, result))
            source = result
        return applied

    def _join_streams(self) -> None:
        """Q = A + (V - mean A), in place of A."""
        actions = self._out.shape[1]
        q, shift = Matrix.of(self._out, actions), Matrix.of(self._streams[1][-1].result, 1)
        self._forward.product(q, Matrix.filled(-1 / actions, actions, 1), shift, accumulate=True)
        self._forward.product(shift, Matrix.filled(1, 1, actions), q, accumulate=True)

    @cached_property
    def _backward(self) -> Plan:
        plan = Plan()
        ends = [self.out_gradient]
        if len(self._streams) == 2:  # dV = sum dQ, and dA = dQ - dV / actions
            actions = self._out.shape[1]
            ends.append(buffer(self._size, 1))
            q, value = Matrix.of(ends[0], actions), Matrix.of(ends[1], 1)
            plan.product(q, Matrix.filled(1, actions, 1), value)
            plan.product(value, Matrix.filled(-1 / actions, 1, actions), q, accumulate=True)
        features = buffer(*self._trunk[-1].result.shape) if self._trunk else None
        for index, (stream, end) in enumerate(zip(self._streams, ends)):
            self._propagate(plan, stream, end, features, accumulate=index > 0)
        if features is not None:
            self._propagate(plan, self._trunk, features, None, accumulate=False)
        return plan

    def _propagate(
        self,
        plan: Plan,
        chain: list[_Applied],
        gradient: np.ndarray,
        into: np.ndarray | None,
        accumulate: bool,
    ) -> None:
        """From the gradient at a chain's end to its weights' gradients, and on `into` its input."""
        for index, (layer, source, result) in reversed(list(enumerate(chain))):
            if layer.relu:
                plan.elementwise(RELU_GRADIENT, gradient, result)
            outgoing = Matrix.of(gradient, layer.width)
            by_weight = _weights(layer, self._gradients[id(layer.weight)])
            by_bias = Matrix.of(self._gradients[id(layer.bias)], layer.width)
            plan.product(self._patches(layer, source).T, outgoing, by_weight)
            plan.product(Matrix.filled(1, 1, len(outgoing.rows)), outgoing, by_bias, wait=False)

            by_source = buffer(*source.shape) if index else into
            if by_source is None:
                return
            # A convolution's patches overlap or leave gaps, so they are summed onto zeros.
            scattered = len(layer.patch) != layer.in_size
            if scattered:
                plan.elementwise(ZERO, by_source, wait=False)
            plan.product(
                outgoing,
                _weights(layer, view(layer.weight)).T,
                self._patches(layer, by_source),
                accumulate=scattered or (accumulate and not index),
                overlap_rows=len(layer.positions) * scattered,
                wait=scattered,
            )
            gradient = by_source

    def _patches(self, layer: Affine, data: np.ndarray) -> Matrix:
        starts = np.add.outer(offsets((self._size, layer.in_size)), layer.positions).ravel()
        return Matrix(data, starts, layer.patch)


def _weights(layer: Affine, data: np.ndarray) -> Matrix:
    return Matrix(data, layer.weight_rows, layer.weight_columns)
