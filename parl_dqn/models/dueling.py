"""Dueling networks (Wang et al., 2016)."""

from typing import Any

import paddle

from parl_dqn._common.errors import InputError
from parl_dqn._common.ownership import is_builtin
from parl_dqn.core import Model
from parl_dqn.models.candidates import Candidates
from parl_dqn.models.heads import by_action
from parl_dqn.models.network import Network, checksum, is_untrained
from parl_dqn.models.own import with_our_head


class Dueling(Model):
    """Q = V + A - mean(A), from two streams on one trunk.

    Unlike the paper, it does not rescale the gradient that enters the trunk. With atoms, each is
    joined on its own.

    Args:
        network: An MLP, a CNN, or a model that ends in a Linear layer. Its layers are taken over,
            and its head becomes the advantage stream.
    """

    def __init__(self, network: paddle.nn.Layer) -> None:
        super().__init__()
        if not isinstance(network, paddle.nn.Layer) or isinstance(network, Dueling):
            raise InputError(f"Dueling splits a model once, not a {type(network).__name__}")
        if hasattr(network, "from_state"):
            raise InputError("split the network first, as in Recurrent(Dueling(network))")
        if isinstance(network, Candidates):
            raise InputError("Candidates splits itself: build it with dueling=True")
        if not (isinstance(network, Network) and is_builtin(network.forward)):
            network = with_our_head(network, "dueling")
        self.obs_shape = network.obs_shape
        self.act_dim = network.act_dim
        self.noisy, self.atoms, self.cosines = network.noisy, network.atoms, network.cosines
        self.head_sizes, self.layer_norm = network.head_sizes, network.layer_norm
        self.trunk = network.trunk
        self.embedding = network.embedding
        self.advantage = network.head
        self.value = network.new_stream(1)
        self.value_output: Any = None  # as in Network
        self.first_weights = checksum(self) if is_untrained(network) else None

    def streams(self) -> list[paddle.nn.Sequential]:
        """The first is added to every action's value."""
        return [self.value, self.advantage]

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        features = self.trunk(obs)
        if self.embedding is not None:
            features = self.embedding(features)
        advantage = by_action(self.advantage(features), self.atoms)
        value = by_action(self.value(features), self.atoms)
        out = value + advantage - advantage.mean(axis=1, keepdim=True)
        return out if self.value_output is None else self.value_output(out)
