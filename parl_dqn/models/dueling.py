"""Dueling networks (Wang et al., 2016)."""

import paddle

from parl_dqn._common.errors import InputError
from parl_dqn._common.stock import is_stock, stock
from parl_dqn.core import Model
from parl_dqn.models.heads import by_action
from parl_dqn.models.network import Network


class Dueling(Model):
    """Q = V + A - mean(A), from two streams on one trunk.

    It takes over the layers of `network`: its head becomes the advantage stream. Unlike the paper,
    it does not rescale the gradient that enters the trunk. With atoms, each is joined on its own.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        if not isinstance(network, Network) or not is_stock(network.forward):
            raise InputError(
                f"Dueling splits an MLP or a CNN with its own forward unchanged, not a "
                f"{type(network).__name__}; give your model a value and an advantage stream itself"
            )
        self.obs_shape = network.obs_shape
        self.act_dim = network.act_dim
        self.noisy, self.atoms, self.cosines = network.noisy, network.atoms, network.cosines
        self.trunk = network.trunk
        self.embedding = network.embedding
        self.advantage = network.head
        self.value = network.new_stream(1)

    @stock
    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        features = self.trunk(obs)
        if self.embedding is not None:
            features = self.embedding(features)
        advantage = by_action(self.advantage(features), self.atoms)
        value = by_action(self.value(features), self.atoms)
        return value + advantage - advantage.mean(axis=1, keepdim=True)
