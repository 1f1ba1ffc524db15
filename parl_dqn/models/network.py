"""What the MLP and the CNN have in common."""

from collections.abc import Sequence

import paddle
from paddle import nn

from parl_dqn._common.errors import InputError, whole_number
from parl_dqn._common.stock import stock
from parl_dqn.core import Model
from parl_dqn.models.layers import hidden_layers, stream


class Network(Model):
    """A trunk and a head. The head holds the last hidden layer, where Dueling's streams part."""

    def __init__(
        self,
        obs_shape: tuple[int, ...],
        act_dim: int,
        first_layers: Sequence[nn.Layer],
        features: int,
        hidden: Sequence[int],
    ) -> None:
        super().__init__()
        if not isinstance(hidden, Sequence):
            raise InputError(f"hidden must list the layer sizes, as in (128, 128), not {hidden!r}")
        self.obs_shape = obs_shape
        self.act_dim = whole_number("act_dim", act_dim)
        sizes = [features, *(whole_number("each hidden size", size) for size in hidden)]
        self.head_sizes = tuple(sizes[-2:])
        self.trunk = nn.Sequential(*first_layers, *hidden_layers(sizes[:-1]))
        self.head = stream(self.head_sizes, self.act_dim)

    @stock
    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        """[B, *obs_shape] to [B, act_dim]."""
        return self.head(self.trunk(obs))
