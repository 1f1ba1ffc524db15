"""The network for vectors."""

from collections.abc import Sequence

from parl_dqn._common.errors import whole_number
from parl_dqn.models.network import Network


class MLP(Network):
    """Fully connected layers with ReLUs, from [B, obs_dim] to [B, act_dim].

    `noisy` makes the last two layers noisy. With `atoms` the output is [B, act_dim, atoms], for
    C51 and QRDQN; IQN also needs `cosines`. `layer_norm` puts LayerNorm before each ReLU.
    """

    def __init__(
        self,
        obs_dim: int,
        act_dim: int,
        hidden: Sequence[int] = (128, 128),
        *,
        noisy: bool = False,
        atoms: int | None = None,
        cosines: int | None = None,
        layer_norm: bool = False,
    ) -> None:
        obs_dim = whole_number("obs_dim", obs_dim)
        super().__init__(
            (obs_dim,), act_dim, [], obs_dim, hidden, noisy, atoms, cosines, layer_norm
        )
