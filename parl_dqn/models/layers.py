"""The pieces that the built-in networks are made of."""

import math
from collections.abc import Sequence
from itertools import pairwise

import paddle
from paddle import nn

from parl_dqn.models.noisy import NoisyLinear


def fan_in_uniform(fan_in: int) -> dict[str, paddle.ParamAttr]:
    """Weights and biases within 1 / sqrt(fan_in), as in the original DQN's Torch layers."""
    bound = 1 / math.sqrt(fan_in)
    return {
        name: paddle.ParamAttr(initializer=nn.initializer.Uniform(-bound, bound))
        for name in ("weight_attr", "bias_attr")
    }


def linear(inputs: int, outputs: int, noisy: bool) -> nn.Layer:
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
    """Images to float32 NCHW. uint8 is scaled to 0..1; any other dtype keeps its values."""

    def __init__(self, data_format: str) -> None:
        super().__init__()
        self.data_format = data_format

    def forward(self, images: paddle.Tensor) -> paddle.Tensor:
        # By name, since a graph being exported has another dtype class than a live tensor.
        is_uint8 = str(images.dtype).lower().endswith("uint8")
        images = images.astype("float32")
        if is_uint8:
            images = images * (1 / 255)
        return images.transpose([0, 3, 1, 2]) if self.data_format == "NHWC" else images


class FlattenPixels(nn.Layer):
    """[B, C, H, W] to [B, H * W * C]: pixel by pixel, the order in which a CPU computes them."""

    def forward(self, features: paddle.Tensor) -> paddle.Tensor:
        return features.transpose([0, 2, 3, 1]).flatten(1)
