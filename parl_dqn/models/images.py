"""The layers that only networks for images have."""

from typing import Any

import numpy as np
import paddle
from paddle import nn

from parl_dqn.models.layers import set_buffer

_CONTRAST = 0.25  # the root mean square that the differences from the mean image are brought to
_MOST_GAIN = 8.0  # since later screens may differ far more than the first ones do
_MOST_KINDS, _NO_KIND, _SHARPNESS = 32, 1e6, 300.0  # a mark is 0 from 1 / 300 off its value


class ImageInput(nn.Layer):
    """Observations to float32 NCHW images: `(scaled(obs) - image_mean) * image_gain`.

    A background that never changes pushes all of a filter's outputs the same way, so that a few
    updates switch its ReLU off for good. Taking the mean image away leaves only what moves.
    A board's planes lose their median instead, so that an empty cell is 0, and then reach 1.
    Each gains `kinds` more, which mark the cells that hold one of its commonest other values.
    """

    def __init__(self, shape: tuple[int, ...], is_board: bool = False, kinds: int = 0) -> None:
        super().__init__()
        self.kinds, self.shape = kinds, (shape[0] * (1 + kinds), *shape[1:])  # of what it gives
        if kinds:
            self.register_buffer("kind_values", paddle.full([shape[0], kinds, 1, 1], _NO_KIND))
        self.is_board, gain = is_board, (shape[0], 1, 1) if is_board else (1,)
        self.optional_shapes = {"image_mean": tuple(shape), "image_gain": gain}
        self.image_mean: Any
        self.image_gain: Any
        for name in self.optional_shapes:
            self.register_buffer(name, None)

    def scaled(self, obs: paddle.Tensor) -> paddle.Tensor:
        raise NotImplementedError

    def centered(self, obs: paddle.Tensor) -> paddle.Tensor:
        images = self.scaled(obs)
        if self.image_mean is not None:
            images = images - self.image_mean
        images = images if self.image_gain is None else images * self.image_gain
        if not self.kinds:
            return images
        marks = nn.functional.relu(1 - _SHARPNESS * (images.unsqueeze(2) - self.kind_values).abs())
        return paddle.concat([images, marks.flatten(1, 2)], axis=1)

    def center_on(self, obs: paddle.Tensor) -> None:
        images = self.scaled(obs).numpy()
        if self.is_board:
            empty = np.median(images, (0, 2, 3))[:, None, None]
            reach = np.abs(images - empty).max((0, 2, 3))[:, None, None]
            self.set_optional_weight("image_mean", empty + np.zeros(images.shape[1:]))
            self.set_optional_weight("image_gain", 1 / np.where(reach > 1e-30, reach, 1))
            if self.kinds:
                planes = self.centered(obs).numpy().swapaxes(0, 1)[: images.shape[1]]
                values = [_commonest(plane, self.kinds) for plane in planes]
                set_buffer(self, "kind_values", np.array(values)[:, :, None, None])
            return
        spread = np.sqrt(images.var(0).mean())
        gain = np.clip(_CONTRAST / max(spread, 1e-9), 1, _MOST_GAIN)
        self.set_optional_weight("image_mean", images.mean(0))
        self.set_optional_weight("image_gain", np.array([gain]))

    def set_optional_weight(self, name: str, value: np.ndarray | None) -> None:
        set_buffer(self, name, value)


def _commonest(plane: np.ndarray, count: int) -> np.ndarray:
    """None, if its values are too many to be codes."""
    values, cells = np.unique(plane[plane != 0], return_counts=True)
    values = values[np.argsort(-cells, kind="stable")][: count * (len(values) <= _MOST_KINDS)]
    return np.append(values, [_NO_KIND] * (count - len(values)))


class Pixels(ImageInput):
    """Images are divided by `input_scale`. Without one, uint8 is divided by 255."""

    def __init__(self, shape: tuple[int, ...], data_format: str, *board: Any) -> None:
        super().__init__(shape if data_format == "NCHW" else (shape[2], *shape[:2]), *board)
        self.data_format, self.optional_shapes["input_scale"] = data_format, (1,)
        self.input_scale: Any
        self.register_buffer("input_scale", None)
        self.scale_is_open = True  # until weights or an agent decide it

    def set_optional_weight(self, name: str, value: np.ndarray | None) -> None:
        self.scale_is_open = False
        super().set_optional_weight(name, value)

    def scaled(self, obs: paddle.Tensor) -> paddle.Tensor:
        # By name, since a graph being exported has another dtype class than a live tensor.
        is_uint8 = str(obs.dtype).lower().endswith("uint8")
        images = obs.astype("float32")
        if self.input_scale is not None:
            images = images / self.input_scale
        elif is_uint8:
            images = images * (1 / 255)
        return images.transpose([0, 3, 1, 2]) if self.data_format == "NHWC" else images

    def forward(self, images: paddle.Tensor) -> paddle.Tensor:
        return self.centered(images)


class ChannelNorm(nn.Layer):
    """LayerNorm over the channels of each pixel of [B, C, H, W]."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)

    def forward(self, features: paddle.Tensor) -> paddle.Tensor:
        return self.norm(features.transpose([0, 2, 3, 1])).transpose([0, 3, 1, 2])


class FlattenPixels(nn.Layer):
    """[B, C, H, W] to [B, H * W * C]: pixel by pixel, the order in which a CPU computes them."""

    def forward(self, features: paddle.Tensor) -> paddle.Tensor:
        return features.transpose([0, 2, 3, 1]).flatten(1)
