"""A Paddle model, run by plans."""

import numpy as np
import paddle

from parl_dqn._common.errors import InputError
from parl_dqn.fused.layers import read_layout, view
from parl_dqn.fused.passes import Pass
from parl_dqn.fused.plan import buffer

_PASSES_KEPT = 8


class FusedNetwork:
    def __init__(self, model: paddle.nn.Layer) -> None:
        self.model = model
        self.layout = read_layout(model)
        self.parameters = self.layout.parameters()
        self.weights = [view(parameter) for parameter in self.parameters]
        self.addresses = [parameter.data_ptr() for parameter in self.parameters]
        self.gradients = [buffer(weight.size) for weight in self.weights]
        self._passes: dict[tuple[object, ...], Pass] = {}

    def forward(self, obs: np.ndarray) -> np.ndarray:
        """The output for a batch, in a buffer that the next call overwrites."""
        found = self._passes.get((obs.shape, obs.dtype, False))
        return (found or self._pass(obs, training=False)).forward(obs)

    def training_pass(self, obs: np.ndarray) -> Pass:
        """A pass apart from `forward`'s, whose activations therefore last until its backward."""
        return self._pass(obs, training=True)

    def has_moved(self) -> bool:
        return [parameter.data_ptr() for parameter in self.parameters] != self.addresses

    def add_paddle_gradients(self) -> None:
        """Takes in what a hook's loss sent to the weights directly, such as a weight penalty."""
        for parameter, gradient in zip(self.parameters, self.gradients):
            if parameter.grad is not None:
                gradient += parameter.grad.numpy().ravel()
                parameter.clear_gradient(False)

    def _pass(self, obs: np.ndarray, training: bool) -> Pass:
        key = obs.shape, obs.dtype, training
        if (found := self._passes.get(key)) is not None:
            return found
        if obs.shape[1:] != self.layout.obs_shape or not len(obs):
            raise InputError(
                f"the model takes observations of shape {self.layout.obs_shape}, "
                f"not {obs.shape[1:]}"
            )
        if len(self._passes) == _PASSES_KEPT:
            del self._passes[next(iter(self._passes))]
        scale = self.layout.scales_pixels and obs.dtype == np.uint8
        gradients = dict(zip(map(id, self.parameters), self.gradients))
        self._passes[key] = Pass(self.layout, len(obs), scale, gradients)
        return self._passes[key]
