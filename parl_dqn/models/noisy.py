"""Noisy layers (Fortunato et al., 2018)."""

import math

import numpy as np
import paddle
from paddle import nn
from paddle.nn.functional import linear

from parl_dqn._common.errors import number_in, whole_number
from parl_dqn._common.ownership import is_builtin
from parl_dqn._paddle.tensors import on_host


class NoisyLinear(nn.Layer):
    """A linear layer with weights mean + sigma * noise, where both mean and sigma are learnt.

    The noise is factorised, and is zero except while an algorithm explores or learns. Unlike the
    paper, evaluation has none, and Double DQN picks the next action under the noise that the loss
    is taken in.

    Args:
        inputs: The number of features that go in.
        outputs: The number that come out.
        sigma: The first size of the noise, which is divided by sqrt(inputs).
    """

    def __init__(self, inputs: int, outputs: int, sigma: float = 0.5) -> None:
        super().__init__()
        shape = [whole_number("inputs", inputs), whole_number("outputs", outputs)]
        bound = 1 / math.sqrt(inputs)
        mean = nn.initializer.Uniform(-bound, bound)
        spread = nn.initializer.Constant(number_in("sigma", sigma, 0) * bound)
        self.weight = self.create_parameter(shape, default_initializer=mean)
        self.bias = self.create_parameter(shape[1:], default_initializer=mean)
        self.weight_sigma = self.create_parameter(shape, default_initializer=spread)
        self.bias_sigma = self.create_parameter(shape[1:], default_initializer=spread)
        self.noise = np.zeros(sum(shape), np.float32)  # a factor an input, then one an output
        # Its stand-in on a GPU. In a list, or Paddle would take it for a buffer.
        self._device_noise: list[paddle.Tensor] = []

    def draw(self, rng: np.random.Generator) -> None:
        if on_host(self.weight) or not is_builtin(
            self.forward
        ):  # a user's forward may read `noise`
            normal = rng.standard_normal(len(self.noise), np.float32)
            np.copysign(np.sqrt(np.abs(normal)), normal, self.noise)
        else:
            drawn = paddle.randn([len(self.noise)])
            self._device_noise[:] = [drawn.sign() * drawn.abs().sqrt()]

    def rest(self) -> None:
        self.noise.fill(0)
        self._device_noise.clear()

    def forward(self, features: paddle.Tensor) -> paddle.Tensor:
        weight, bias = self.weight, self.bias
        if self._device_noise:
            noise = self._device_noise[0]
        elif np.count_nonzero(self.noise) == 0:
            return linear(features, weight, bias)
        else:
            noise = paddle.to_tensor(self.noise)
        by_input, by_output = noise.split(list(weight.shape))
        if features.size < 16 * weight.shape[0]:  # the same, without a pass over the weights
            spread = linear(features * by_input, self.weight_sigma, self.bias_sigma)
            return linear(features, weight, bias) + spread * by_output
        weight = weight + self.weight_sigma * by_input.unsqueeze(1) * by_output
        return linear(features, weight, bias + self.bias_sigma * by_output)
