"""The pieces that the built-in networks are made of."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import paddle
from paddle import nn

from parl_dqn._common.machine import require_ram
from parl_dqn.models.noisy import NoisyLinear


def set_buffer(layer: nn.Layer, name: str, value: np.ndarray | None) -> None:
    if value is None or getattr(layer, name) is None:
        setattr(layer, name, None if value is None else paddle.to_tensor(np.float32(value)))
    else:  # in place, since a compiled plan holds its address
        getattr(layer, name).set_value(np.float32(value))


def fan_in_uniform(fan_in: int) -> dict[str, paddle.ParamAttr]:
    """Weights and biases within 1 / sqrt(fan_in), as in the original DQN's Torch layers."""
    bound = 1 / math.sqrt(fan_in)
    return {
        name: paddle.ParamAttr(initializer=nn.initializer.Uniform(-bound, bound))
        for name in ("weight_attr", "bias_attr")
    }


def require_weights_fit(count: int, remedy: str) -> None:
    """With their target copy, gradients and the optimizer's two moments."""
    require_ram(f"a network with {count:,} weights", 5 * 4 * count, remedy)


def linear(inputs: int, outputs: int, noisy: bool) -> nn.Layer:
    require_weights_fit(inputs * outputs, "hidden, or atoms")
    if noisy:
        return NoisyLinear(inputs, outputs)
    return nn.Linear(inputs, outputs, **fan_in_uniform(inputs))


def hidden_layers(
    sizes: Sequence[int], noisy: bool = False, layer_norm: bool = False
) -> list[nn.Layer]:
    """A linear layer, perhaps LayerNorm, and a ReLU from each size to the next."""
    layers: list[nn.Layer] = []
    for inputs, outputs in pairwise(sizes):
        norm = [nn.LayerNorm(outputs)] if layer_norm else []
        layers += [linear(inputs, outputs, noisy), *norm, nn.ReLU()]
    return layers


def stream(sizes: Sequence[int], outputs: int, noisy: bool, layer_norm: bool) -> nn.Sequential:
    """Hidden layers, then a linear output."""
    last = linear(sizes[-1], outputs, noisy)
    return nn.Sequential(*hidden_layers(sizes, noisy, layer_norm), last)
