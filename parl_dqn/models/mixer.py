"""QMIX's mixing network."""

from functools import partial

import numpy as np
import paddle

from parl_dqn._common.errors import InputError, whole_number
from parl_dqn.core import Model
from parl_dqn.models.layers import set_buffer, stream
from parl_dqn.models.normalized import LIMIT, spread_of

_HYPER_SIZE = 64


class Mixer(Model):
    """From values [B, agents] and a state [B, state_dim] to the team's value, [B].

    The state makes the weights of its two layers. None is negative, so what is best for each agent
    is best for the team.
    """

    def __init__(self, agents: int, state_dim: int, size: int) -> None:
        super().__init__()
        self.agents, self.size = whole_number("agents", agents), whole_number("mixer_size", size)
        self.state_dim = whole_number("state_dim", state_dim)
        # The paper's have no LayerNorm, and soon diverge where episodes end only by a time limit.
        from_state = partial(stream, [state_dim, _HYPER_SIZE], noisy=False, layer_norm=True)
        self.first_weights_of, self.first_bias_of = from_state(agents * size), from_state(size)
        self.last_weights_of, self.last_bias_of = from_state(size), from_state(1)
        self.register_buffer("state_mean", paddle.zeros([state_dim]))
        self.register_buffer("state_factor", paddle.ones([state_dim]))

    def scale_states_like(self, states: np.ndarray) -> None:
        if states.size % self.state_dim:
            raise InputError(f"the team's state does not have state_dim={self.state_dim} numbers")
        states = states.reshape(-1, self.state_dim).astype(float)
        set_buffer(self, "state_mean", mean := states.mean(0))
        set_buffer(self, "state_factor", 1 / spread_of(mean, states.var(0)))

    def forward(self, q: paddle.Tensor, state: paddle.Tensor) -> paddle.Tensor:
        state = ((state - self.state_mean) * self.state_factor).clip(-LIMIT, LIMIT)
        weights = self.first_weights_of(state).abs().reshape([-1, self.agents, self.size])
        hidden = (q.unsqueeze(2) * weights).sum(axis=1) + self.first_bias_of(state)
        weighted = paddle.nn.functional.elu(hidden) * self.last_weights_of(state).abs()
        return weighted.sum(axis=1) + self.last_bias_of(state).squeeze(1)
