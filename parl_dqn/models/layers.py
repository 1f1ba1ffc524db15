"""The pieces that the built-in networks are made of."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import paddle
from paddle import nn

from parl_dqn._common.machine import require_ram
from parl_dqn.models.noisy import NoisyLinear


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


def hidden_layers(sizes: Sequence[int], noisy: bool = False) -> list[nn.Layer]:
    """A linear layer and a ReLU from each size to the next."""
    layers: list[nn.Layer] = []
    for inputs, outputs in pairwise(sizes):
        layers += [linear(inputs, outputs, noisy), nn.ReLU()]
    return layers


def stream(sizes: Sequence[int], outputs: int, noisy: bool) -> nn.Sequential:
    """Hidden layers, then a linear output."""
    last = linear(sizes[-1], outputs, noisy)
    return nn.Sequential(*hidden_layers(sizes, noisy), last)


class Pixels(nn.Layer):
    """Images to float32 NCHW, divided by `input_scale`. Without one, uint8 is divided by 255."""

    def __init__(self, data_format: str) -> None:
        super().__init__()
        self.data_format = data_format
        self.input_scale: Any
        self.register_buffer("input_scale", None)
        self.scale_is_open = True  # until weights or an agent decide it

    def set_input_scale(self, scale: float | None) -> None:
        self.scale_is_open = False
        if scale is None:
            self.input_scale = None
        elif self.input_scale is None or self.input_scale.item() != scale:
            self.input_scale = paddle.full([1], scale)

    def forward(self, images: paddle.Tensor) -> paddle.Tensor:
        # By name, since a graph being exported has another dtype class than a live tensor.
        is_uint8 = str(images.dtype).lower().endswith("uint8")
        images = images.astype("float32")
        if self.input_scale is not None:
            images = images / self.input_scale
        elif is_uint8:
            images = images * (1 / 255)
        return images.transpose([0, 3, 1, 2]) if self.data_format == "NHWC" else images


class FlattenPixels(nn.Layer):
    """[B, C, H, W] to [B, H * W * C]: pixel by pixel, the order in which a CPU computes them."""

    def forward(self, features: paddle.Tensor) -> paddle.Tensor:
        return features.transpose([0, 2, 3, 1]).flatten(1)
