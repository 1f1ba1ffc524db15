"""What the MLP and the CNN have in common."""

import zlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import paddle
from paddle import nn

from parl_dqn._common.errors import InputError, whole_number
from parl_dqn.core import Model
from parl_dqn.models.heads import FractionEmbedding, by_action
from parl_dqn.models.layers import hidden_layers, require_weights_fit, stream
from parl_dqn.models.trunk import Trunk


class Network(Model):
    """A trunk and a head. The head holds the last hidden layer, where Dueling's streams part.

    noisy: the head's layers are noisy. atoms: the head gives that many numbers an action.
    cosines: it gives them one at a time, each for a quantile fraction embedded in so many cosines.
    """

    def __init__(
        self,
        obs_shape: tuple[int, ...] | None,
        act_dim: int,
        first_layers: Sequence[nn.Layer],
        features: int,
        hidden: Sequence[int],
        noisy: bool = False,
        atoms: int | None = None,
        cosines: int | None = None,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(hidden, Sequence):
            raise InputError(f"hidden must list the layer sizes, as in (128, 128), not {hidden!r}")
        self.obs_shape = obs_shape
        self.act_dim = whole_number("act_dim", act_dim)
        sizes = [features, *(whole_number("each hidden size", size) for size in hidden)]
        if cosines is not None and atoms is None:
            raise InputError("cosines needs atoms, the number of quantile fractions to embed")
        self.noisy, self.layer_norm = bool(noisy), bool(layer_norm)
        self.atoms = None if atoms is None else whole_number("atoms", atoms, 2, 2**16)
        self.cosines = None if cosines is None else whole_number("cosines", cosines, most=2**16)
        # Fractions scale learnt features, so the trunk then keeps an MLP's only hidden layer.
        in_head = 1 if cosines and not first_layers and len(sizes) == 2 else 2
        self.head_sizes = tuple(sizes[-in_head:])
        trunk_sizes = sizes[: len(sizes) + 1 - in_head]
        require_weights_fit(sum(a * b for a, b in pairwise(sizes)), "hidden")
        self.trunk = Trunk(obs_shape, *first_layers, *hidden_layers(trunk_sizes, False, layer_norm))
        self.embedding = None
        if self.atoms and self.cosines:
            self.embedding = FractionEmbedding(self.head_sizes[0], self.atoms, self.cosines)
        self.head = self.new_stream(self.act_dim)
        self.value_output: Any = None  # a builder may put a ValueOutput here
        self.first_weights: int | None = checksum(self)

    def streams(self) -> list[nn.Sequential]:
        return [self.head]

    def new_stream(self, actions: int) -> nn.Sequential:
        each = self.atoms if self.atoms and not self.cosines else 1
        return stream(self.head_sizes, actions * each, self.noisy, self.layer_norm)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        """[B, *obs_shape] to [B, act_dim], or with atoms to [B, act_dim, atoms]."""
        features = self.trunk(obs)
        if self.embedding is not None:
            features = self.embedding(features)
        out = by_action(self.head(features), self.atoms)
        return out if self.value_output is None else self.value_output(out)


def checksum(model: nn.Layer) -> int:
    return zlib.crc32(b"".join(weight.numpy().tobytes() for weight in model.parameters()))


def is_untrained(model: nn.Layer) -> bool:
    """A built-in network that still has its first weights, whatever may have loaded or learnt."""
    first = vars(model).get("first_weights")
    return first is not None and first == checksum(model)
