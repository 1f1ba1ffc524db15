"""The network for a choice among K candidates, by one scorer that all of them share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import paddle
from paddle import nn

from parl_dqn._common.errors import InputError, whole_number
from parl_dqn._common.info_keys import ACTION_MASK
from parl_dqn.core.dicts import size_of
from parl_dqn.models.heads import by_action
from parl_dqn.models.layers import hidden_layers
from parl_dqn.models.network import Network, checksum
from parl_dqn.models.trunk import Trunk


class Candidates(Network):
    """One value for each row of a [K, F] observation. Its weights work for any K.

    The scorer sees a candidate's numbers, how far they are from the mean, the largest and the least
    of all candidates, and a learnt summary of all. Those that `obs["action_mask"]` forbids do not
    count; without that part, rows of zeros do not.

    Args:
        shapes: (K, F); or for a Dict, each part's shape by its key. Each part of shape [K, ...]
            with two axes adds to the rows, and any other is shown beside each row.
        act_dim: K.
        hidden: The size of each hidden layer.
        dueling: Adds a stream for the value of the whole state.
        noisy: As in `MLP`.
        atoms: As in `MLP`.
        cosines: As in `MLP`.
        layer_norm: As in `MLP`.
    """

    def __init__(
        self,
        shapes: Any,
        act_dim: int,
        hidden: Sequence[int] = (64, 64),
        *,
        dueling: bool = False,
        noisy: bool = False,
        atoms: int | None = None,
        cosines: int | None = None,
        layer_norm: bool = False,
    ) -> None:
        if not isinstance(hidden, Sequence) or len(hidden) < 2:
            raise InputError(f"Candidates needs two or more hidden sizes, not {hidden!r}")
        sizes = [whole_number("each hidden size", size) for size in hidden]
        trunk = RowTrunk(shapes, whole_number("act_dim", act_dim), sizes[:-1], layer_norm)
        head = noisy, atoms, cosines, layer_norm
        super().__init__(None, 1, [trunk], 2 * sizes[-2], sizes[-1:], *head)
        self.obs_shape, self.act_dim, self.trunk = (trunk.size,), act_dim, trunk
        self.value = self.new_stream(1) if dueling else None
        self.first_weights = checksum(self)

    def streams(self) -> list[nn.Sequential]:
        return [self.head] if self.value is None else [self.value, self.head]

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        """[B, size] to [B, K], or with atoms to [B, K, atoms]."""
        features, shares = self.trunk(obs)
        out = self._through(self.head, features, self.act_dim)
        if self.value is not None:
            value = self._through(self.value, (features * shares).sum(axis=1), 1)
            shares = shares if self.atoms else shares.squeeze(2)
            out = value + out - (out * shares).sum(axis=1, keepdim=True)
        return out if self.value_output is None else self.value_output(out)

    def _through(self, stream: nn.Layer, features: paddle.Tensor, rows: int) -> paddle.Tensor:
        features = features.reshape([-1, self.head_sizes[0]])
        if self.embedding is not None:
            features = self.embedding(features)
        out = by_action(stream(features), self.atoms)
        return out.reshape([-1, rows, self.atoms] if self.atoms else [-1, rows])


class RowTrunk(Trunk):
    """It gives features [B, K, size], and each row's share in a mean, [B, K, 1].

    Its statistics are those of a row's columns, so that they hold for another K.
    """

    def __init__(self, shapes: Any, count: int, sizes: Sequence[int], layer_norm: bool) -> None:
        own, shared, mask = _places(shapes, count)
        places = np.hstack([own, np.tile(shared, (count, 1))])
        inputs = places.shape[1] + 3 * own.shape[1]
        super().__init__(places.shape[1:], *hidden_layers([inputs, *sizes], False, layer_norm))
        self.size, self.places, self.own_size = size_of(shapes), places, own.shape[1]
        self.flat_places, self.mask_places = places.ravel(), mask

    def forward(self, obs: paddle.Tensor) -> Any:
        rows = paddle.index_select(obs, paddle.to_tensor(self.flat_places), axis=1)
        rows = rows.reshape([-1, self.places.shape[0], self.places.shape[1]])
        if self.mask_places is None:
            real = rows[:, :, : self.own_size].abs().max(axis=2)
        else:
            real = paddle.index_select(obs, paddle.to_tensor(self.mask_places), axis=1)
        real = (real != 0).astype("float32").unsqueeze(2)
        shares = real / real.sum(axis=1, keepdim=True).clip(min=1)
        rows = self.scaled(rows)
        own = rows[:, :, : self.own_size]
        relative = own - (own * shares).sum(axis=1, keepdim=True)
        counted = relative * real  # 0 is the mean, which moves neither end
        ends = counted.max(axis=1, keepdim=True), counted.min(axis=1, keepdim=True)
        inputs = [rows, relative, relative - ends[0], relative - ends[1]]
        features = nn.Sequential.forward(self, paddle.concat(inputs, axis=2))
        summary = (features * shares).sum(axis=1, keepdim=True)
        return paddle.concat([features, summary + paddle.zeros_like(features)], axis=2), shares

    def start_scaling(self, scaled: np.ndarray) -> None:
        super().start_scaling(scaled[self.places[0]])

    def moments(self) -> tuple[np.ndarray, np.ndarray, float]:
        mean, var, count = super().moments()
        each = np.zeros((2, self.size))
        each[:, self.places] = np.array([mean, var])[:, None]
        return each[0], each[1], count

    def set_moments(self, mean: np.ndarray, var: np.ndarray, count: float) -> None:
        means = mean[self.places]
        super().set_moments(means.mean(0), var[self.places].mean(0) + means.var(0), count)


def _places(shapes: Any, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """In the flat observation: each row's numbers [K, F], those that all share, and the mask."""
    parts = shapes if isinstance(shapes, Mapping) else {"": shapes}
    own, shared, mask, start = [], [np.zeros(0, np.int64)], None, 0
    for key in sorted(parts, key=str):
        places, shape = start + np.arange(size_of(parts[key]), dtype=np.int64), parts[key]
        if key == ACTION_MASK and len(places) == count:
            mask = places
        elif not isinstance(shape, Mapping) and len(shape) == 2 and shape[0] == count:
            own.append(places.reshape(shape))
        elif key and shape == (count,):
            raise InputError(
                f"obs[{key!r}] has as many numbers as there are candidates; make it a Box of shape "
                f"[{count}, 1] if each has one, or [1, {count}] if they share them"
            )
        else:
            shared.append(places)
        start += len(places)
    if not own:
        raise InputError(
            f"Candidates needs a row for each of the {count} actions: a Box of shape [{count}, F], "
            f"alone or in a Dict, and not {shapes}"
        )
    return np.hstack(own), np.concatenate(shared), mask
