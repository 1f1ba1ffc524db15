"""The network for vectors."""

from collections.abc import Sequence

from parl_dqn._common.errors import whole_number
from parl_dqn.models.network import Network


class MLP(Network):
    """Fully connected layers with ReLUs, from [B, obs_dim] to [B, act_dim].

    Args:
        obs_dim: The numbers in an observation.
        act_dim: The number of actions.
        hidden: The size of each hidden layer.
        noisy: Makes the last two layers `NoisyLinear`.
        atoms: Makes the output [B, act_dim, atoms], for C51, QRDQN and IQN.
        cosines: For IQN, the size of a fraction's embedding.
        layer_norm: Puts a LayerNorm before each ReLU.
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
