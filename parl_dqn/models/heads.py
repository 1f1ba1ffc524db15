"""What lets a network give several numbers an action, for a distribution of returns."""

import numpy as np
import paddle
from paddle import nn

from parl_dqn.models.layers import hidden_layers


def midpoints(count: int) -> np.ndarray:
    """The middles of `count` equal parts of 0..1."""
    return (np.arange(count, dtype=np.float32) + 0.5) / count


def by_action(out: paddle.Tensor, atoms: int | None) -> paddle.Tensor:
    """A stream's output as [B, A], or with atoms as [B, A, atoms]."""
    if atoms is None:
        return out
    if len(out.shape) == 3:
        return out.transpose([0, 2, 1])
    return out.reshape([-1, out.shape[1] // atoms, atoms])


class FractionEmbedding(nn.Layer):
    """[B, F] to [B, atoms, F]: the features, scaled by an embedding of each quantile fraction.

    `fractions` has one in each of `atoms` equal parts of 0..1: at random while an algorithm
    learns, and otherwise in the middle.
    """

    def __init__(self, features: int, atoms: int, cosines: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*hidden_layers([cosines, features]))
        self.fractions = np.zeros(atoms, np.float32)
        self.basis = np.zeros((atoms, cosines), np.float32)
        self._middles = midpoints(atoms)
        self._frequencies = np.pi * np.arange(cosines, dtype=np.float32)
        self.rest()

    def draw(self, rng: np.random.Generator) -> None:
        count = len(self.fractions)
        self._move_to(self._middles + (rng.random(count, np.float32) - 0.5) / count)

    def rest(self) -> None:
        self._move_to(self._middles)

    def _move_to(self, fractions: np.ndarray) -> None:
        self.fractions[:] = fractions
        np.cos(fractions[:, None] * self._frequencies, self.basis)

    def forward(self, features: paddle.Tensor) -> paddle.Tensor:
        return features.unsqueeze(1) * self.layers(paddle.to_tensor(self.basis)).unsqueeze(0)
