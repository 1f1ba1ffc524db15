"""The network for vectors."""

from collections.abc import Sequence

from parl_dqn._common.errors import whole_number
from parl_dqn.models.network import Network


class MLP(Network):
    """Fully connected layers with ReLUs, from [B, obs_dim] to [B, act_dim]."""

    def __init__(self, obs_dim: int, act_dim: int, hidden: Sequence[int] = (128, 128)) -> None:
        obs_dim = whole_number("obs_dim", obs_dim)
        super().__init__((obs_dim,), act_dim, [], obs_dim, hidden)
