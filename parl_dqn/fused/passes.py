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
    weight: np.ndarray  # as it was used, noise included
    by_atom: bool  # whether the result's rows are laid out as the atoms of [B, A, atoms]


class Pass:
    """Owns the activations, which the backward plan reads as the last `forward` left them."""

    def __init__(
        self, layout: Layout, size: int, scale: bool, gradients: Mapping[int, np.ndarray]
    ) -> None:
        self._size = size
        self._atoms = layout.atoms or 1
        self._gradients = gradients  # by the id of their parameter
        self._forward = Plan()
        self._input = features = buffer(size, *layout.obs_shape)
        if scale:
            self._input = np.zeros(features.shape, np.uint8)
            self._forward.elementwise(SCALE_PIXELS, features, self._input)
        self._trunk = self._apply(layout.trunk, features)
        if self._trunk:
            features = self._trunk[-1].result
        self._features = features
        self._embedding = []
        if layout.basis is not None:
            self._embedding = self._apply(layout.embedding, layout.basis)
            features = buffer(size * self._atoms, features.shape[1])
            self._forward.pair(features, self._features, self._embedding[-1].result)
        self._streams = [
            self._apply(stream, features, ends_by_atom=bool(self._embedding))
            for stream in layout.streams
        ]
        shape = (size, -1) if layout.atoms is None else (size, -1, layout.atoms)
        self._out = self._streams[0][-1].result.reshape(shape)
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

    def _apply(
        self, chain: list[Affine], source: np.ndarray, ends_by_atom: bool = False
    ) -> list[_Applied]:
        applied = []
        for layer in chain:
            result = buffer(len(source), layer.out_size)
            weight, bias = view(layer.weight), view(layer.bias)
            if layer.noisy is not None:
                means, weight, bias = (weight, bias), buffer(weight.size), buffer(bias.size)
                sigmas = map(view, layer.parameters()[2:])
                for step in zip((weight, bias), means, sigmas, _noise(layer)):
                    self._forward.perturb(*step[:3], *step[3])
            by_atom = ends_by_atom and layer is chain[-1]
            self._forward.product(
                _patches(layer, source),
                _weights(layer, weight),
                self._by_atom(result) if by_atom else Matrix.of(result, layer.width),
                bias=bias,
                relu=layer.relu,
            )
            applied.append(_Applied(layer, source, result, weight, by_atom))
            source = result
        return applied

    def _by_atom(self, data: np.ndarray) -> Matrix:
        """[B, A, atoms] with a row for each sample and atom, and a column for each action."""
        each = data.size // self._size
        rows = offsets((self._size, each), (self._atoms, 1))
        return Matrix(data, rows, offsets((each // self._atoms, self._atoms)))

    def _join_streams(self) -> None:
        """Q = A + (V - mean A), in place of A."""
        actions = self._out.shape[1]
        q, shift = self._by_atom(self._out), Matrix.of(self._streams[1][-1].result, 1)
        self._forward.product(q, Matrix.filled(-1 / actions, actions, 1), shift, accumulate=True)
        self._forward.product(shift, Matrix.filled(1, 1, actions), q, accumulate=True)

    @cached_property
    def _backward(self) -> Plan:
        plan = Plan()
        ends = [self.out_gradient]
        if len(self._streams) == 2:  # dV = sum dQ, and dA = dQ - dV / actions
            actions = self._out.shape[1]
            ends.append(buffer(self._size, self._atoms))
            q, value = self._by_atom(ends[0]), Matrix.of(ends[1], 1)
            plan.product(q, Matrix.filled(1, actions, 1), value)
            plan.product(value, Matrix.filled(-1 / actions, 1, actions), q, accumulate=True)
        learnt_input = self._trunk or self._embedding
        features = buffer(*self._streams[0][0].source.shape) if learnt_input else None
        for index, (stream, end) in enumerate(zip(self._streams, ends)):
            self._propagate(plan, stream, end, features, accumulate=index > 0)
        if features is None:
            return plan
        if self._embedding:
            factors = self._features, self._embedding[-1].result
            pairs, (features, embedded) = features, (buffer(*side.shape) for side in factors)
            plan.pair(pairs, *factors, features, embedded)
            self._propagate(plan, self._embedding, embedded, None, accumulate=False)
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
        for index, (layer, source, result, weight, by_atom) in reversed(list(enumerate(chain))):
            if layer.relu:
                plan.elementwise(RELU_GRADIENT, gradient, result)
            outgoing = self._by_atom(gradient) if by_atom else Matrix.of(gradient, layer.width)
            by_weight = _weights(layer, self._gradients[id(layer.weight)])
            by_bias = Matrix.of(self._gradients[id(layer.bias)], layer.width)
            plan.product(_patches(layer, source).T, outgoing, by_weight)
            plan.product(Matrix.filled(1, 1, len(outgoing.rows)), outgoing, by_bias, wait=False)
            if layer.noisy is not None:
                gradients = [self._gradients[id(tensor)] for tensor in layer.parameters()]
                for by_mean, by_sigma, noise in zip(gradients, gradients[2:], _noise(layer)):
                    plan.perturb(by_sigma, None, by_mean, *noise)

            by_source = buffer(*source.shape) if index else into
            if by_source is None:
                return
            # A convolution's patches overlap or leave gaps, so they are summed onto zeros.
            scattered = len(layer.patch) != layer.in_size
            if scattered:
                plan.elementwise(ZERO, by_source, wait=False)
            plan.product(
                outgoing,
                _weights(layer, weight).T,
                _patches(layer, by_source),
                accumulate=scattered or (accumulate and not index),
                overlap_rows=len(layer.positions) * scattered,
                wait=scattered,
            )
            gradient = by_source


def _patches(layer: Affine, data: np.ndarray) -> Matrix:
    starts = np.add.outer(offsets((len(data), layer.in_size)), layer.positions).ravel()
    return Matrix(data, starts, layer.patch)


def _noise(layer: Affine) -> list[tuple[np.ndarray, np.ndarray]]:
    """The factors by row and by column, for a noisy layer's weight and then for its bias."""
    assert layer.noisy is not None
    by_input, by_output = np.split(layer.noisy.noise, [layer.in_size])
    return [(by_input, by_output), (np.ones(1, np.float32), by_output)]


def _weights(layer: Affine, data: np.ndarray) -> Matrix:
    return Matrix(data, layer.weight_rows, layer.weight_columns)
