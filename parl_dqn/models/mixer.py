"""QMIX's mixing network."""

from functools import partial

import numpy as np
import paddle

from parl_dqn._common.errors import whole_number
from parl_dqn.core import Model
from parl_dqn.models.layers import stream
from parl_dqn.models.trunk import Trunk

_HYPER_SIZE, _SLOPE_BELOW_0 = 64, 0.5


class Mixer(Model):
    """From values [B, agents] and a state [B, state_dim] to the team's value, [B].

    The state makes the weights of its two layers. None is negative, so what is best for each agent
    is best for the team. Those of a unit add up to 1: the paper's are unbounded, and amplify the
    agents' errors until they diverge, where episodes end only by a time limit.
    """

    def __init__(self, agents: int, state_dim: int, size: int) -> None:
        super().__init__()
        self.agents, self.size = whole_number("agents", agents), whole_number("mixer_size", size)
        self.state_dim = whole_number("state_dim", state_dim)
        self.inputs = Trunk((self.state_dim,))
        self.inputs.start_scaling(np.ones(self.state_dim, bool))
        from_state = partial(stream, [state_dim, _HYPER_SIZE], noisy=False, layer_norm=True)
        self.first_weights_of, self.first_bias_of = from_state(agents * size), from_state(size)
        self.last_weights_of, self.last_bias_of = from_state(size), from_state(1)

    def forward(self, q: paddle.Tensor, state: paddle.Tensor) -> paddle.Tensor:
        state = self.inputs(state)
        weights = _shares(self.first_weights_of(state).reshape([-1, self.agents, self.size]))
        hidden = (q.unsqueeze(2) * weights).sum(axis=1) + self.first_bias_of(state)
        # The paper's ELU is flat where values are far below 0.
        hidden = paddle.nn.functional.leaky_relu(hidden, _SLOPE_BELOW_0)
        weighted = hidden * _shares(self.last_weights_of(state))
        return weighted.sum(axis=1) + self.last_bias_of(state).squeeze(1)


def _shares(weights: paddle.Tensor) -> paddle.Tensor:
    sizes = weights.abs()
    return sizes / (sizes.sum(axis=1, keepdim=True) + 1e-6)
