"""The network for boards and maps: it learns a pattern once, for every place."""

from collections.abc import Sequence

import numpy as np
import paddle
from paddle import nn
from paddle.nn.functional import relu

from parl_dqn._common.errors import whole_number
from parl_dqn.models.cnn import image_shape
from parl_dqn.models.images import Pixels
from parl_dqn.models.layers import fan_in_uniform
from parl_dqn.models.network import Network

_DILATIONS = 1, 2, 4  # so that a cell sees 7 cells far


class BoardCNN(Network):
    """Three padded convolutions, whose features are pooled over the board.

    It pools by the maximum, by the mean, and by a mean over the marked cells of each plane, which
    tells what surrounds the player, the goal or any other thing.

    Args:
        obs_shape: (C, H, W) for "NCHW", and (H, W, C) for "NHWC".
        act_dim: The number of actions.
        data_format: Whether the planes are first or last.
        filters: Those of each convolution.
        kinds: For planes that hold codes, such as 1 for a wall and 2 for the player: how many of
            the codes in each get a plane of their own. An agent finds them in its warm-up.
        hidden: The size of each fully connected hidden layer.
        noisy: As in `MLP`.
        atoms: As in `MLP`.
        cosines: As in `MLP`.
        layer_norm: As in `MLP`.
    """

    def __init__(
        self,
        obs_shape: Sequence[int],
        act_dim: int,
        data_format: str = "NCHW",
        *,
        filters: int = 16,
        kinds: int = 0,
        hidden: Sequence[int] = (64,),
        noisy: bool = False,
        atoms: int | None = None,
        cosines: int | None = None,
        layer_norm: bool = False,
    ) -> None:
        shape = image_shape(obs_shape, data_format)
        pixels = Pixels(shape, data_format, True, whole_number("kinds", kinds, 0, 32))
        board = BoardFeatures(pixels.shape, whole_number("filters", filters))
        head = noisy, atoms, cosines, layer_norm
        super().__init__(shape, act_dim, [pixels, board], board.features, hidden, *head)


class BoardFeatures(nn.Layer):
    """From [B, C, H, W] to [B, features]."""

    def __init__(self, shape: tuple[int, ...], filters: int = 16) -> None:
        super().__init__()
        planes, height, width = shape
        rows, columns = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape[1:]), indexing="ij")
        # The ones tell the board from the padding, and the others tell where a cell is.
        places = np.array([[np.ones((height, width)), rows, columns]], np.float32)
        self.register_buffer("places", paddle.to_tensor(places), persistable=False)
        self.convs = nn.LayerList(
            nn.Conv2D(n, filters, 3, padding=step, dilation=step, **fan_in_uniform(9 * n))
            for n, step in zip((planes + 3, filters, filters), _DILATIONS)
        )
        self.features = filters * (planes + 2)

    def forward(self, boards: paddle.Tensor) -> paddle.Tensor:
        places = paddle.zeros_like(boards[:, :1]) + self.places
        features = relu(self.convs[0](paddle.concat([boards, places], axis=1)))
        features = features + relu(self.convs[1](features))
        features = features + relu(self.convs[2](features))
        by_cell, marks = features.transpose([0, 2, 3, 1]).flatten(1, 2), boards.flatten(2)
        shares = marks / marks.abs().sum(axis=2, keepdim=True).clip(min=1)
        marked = paddle.matmul(shares, by_cell).flatten(1)
        return paddle.concat([by_cell.mean(axis=1), by_cell.max(axis=1), marked], axis=1)
