"""The network for a Dict or a Tuple that holds images."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import paddle
from paddle import nn

from parl_dqn._common.errors import InputError
from parl_dqn.models.board import BoardFeatures
from parl_dqn.models.cnn import convolutions
from parl_dqn.models.images import ImageInput
from parl_dqn.models.network import Network


class ImagePart(NamedTuple):
    """Where an image lies in the flat observation, and how it is read."""

    start: int
    shape: tuple[int, ...]
    axes: tuple[int, ...]  # the order that brings height and width last
    scale: float
    convs: Sequence[Sequence[int]] | None  # None for a board
    kinds: int = 0  # as in BoardCNN


class JoinedCNN(Network):
    """Convolutions for each image, joined with the other numbers, and then hidden layers."""

    def __init__(
        self,
        obs_dim: int,
        act_dim: int,
        images: Sequence[ImagePart],
        *,
        hidden: Sequence[int],
        padding: Any = 0,
        pool: Any = 1,
        noisy: bool = False,
        atoms: int | None = None,
        cosines: int | None = None,
        layer_norm: bool = False,
    ) -> None:
        join = _Join(obs_dim, [_Branch(image, padding, pool, layer_norm) for image in images])
        head = noisy, atoms, cosines, layer_norm
        super().__init__((obs_dim,), act_dim, [join], join.features, hidden, *head)


def require_joined_weights(model: nn.Layer, names: Iterable[str]) -> None:
    joins = any(isinstance(layer, _Join) for layer in model.sublayers())
    if joins and not any(".branches." in name for name in names):
        raise InputError("the weights are a flat MLP's, and this model has a CNN; set model='mlp'")


class _Branch(ImageInput):
    def __init__(self, image: ImagePart, padding: Any, pool: Any, layer_norm: bool) -> None:
        *channels, height, width = (image.shape[axis] for axis in image.axes)
        shape = math.prod(channels), height, width
        super().__init__(shape, image.convs is None, image.kinds)
        self.start, self.stop = image.start, image.start + math.prod(image.shape)
        self.raw_shape, self.axes = [-1, *image.shape], [0, *(axis + 1 for axis in image.axes)]
        self.image_shape = [-1, *shape]
        self.register_buffer("scale", paddle.full([1], image.scale))
        if image.convs is None:
            layers: list[Any] = [BoardFeatures(self.shape)]
            self.features = layers[0].features
        else:
            options = image.convs, padding, pool, layer_norm
            layers, self.features = convolutions(shape, "NCHW", *options)
        self.layers = nn.Sequential(*layers)

    def scaled(self, obs: paddle.Tensor) -> paddle.Tensor:
        images = obs[:, self.start : self.stop].reshape(self.raw_shape).transpose(self.axes)
        return images.reshape(self.image_shape) / self.scale

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.layers(self.centered(obs))


class _Join(nn.Layer):
    def __init__(self, size: int, branches: list[_Branch]) -> None:
        super().__init__()
        self.branches = nn.LayerList(branches)
        edges = [0, *(edge for branch in branches for edge in (branch.start, branch.stop)), size]
        self.gaps = [(start, stop) for start, stop in zip(edges[::2], edges[1::2]) if stop > start]
        self.features = sum(b.features for b in branches) + sum(b - a for a, b in self.gaps)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        parts = [branch(obs) for branch in self.branches]
        return paddle.concat(parts + [obs[:, start:stop] for start, stop in self.gaps], axis=1)
