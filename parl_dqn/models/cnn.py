"""The network for images."""

from collections.abc import Sequence
from typing import Any

from paddle import nn

from parl_dqn._common.errors import InputError, one_of, whole_number
from parl_dqn.models.images import ChannelNorm, FlattenPixels, Pixels
from parl_dqn.models.layers import fan_in_uniform, require_weights_fit
from parl_dqn.models.network import Network

NATURE_CONVS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))


class CNN(Network):
    """Convolutions, then fully connected layers. The default is Mnih et al.'s (2015) network.

    Integer images are scaled inside: by the bounds of the agent's observation space, or else uint8
    by 255. Float images are not.

    Args:
        obs_shape: (C, H, W) for "NCHW", and (H, W, C) for "NHWC".
        act_dim: The number of actions.
        data_format: Whether the channels are first or last.
        convs: (filters, kernel, stride) for each convolution.
        hidden: The size of each fully connected hidden layer.
        padding: A number of pixels or "same": one value for all convolutions, or a list.
        pool: The size of a max-pooling after a convolution: one value for all, or a list.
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
        convs: Sequence[Sequence[int]] = NATURE_CONVS,
        hidden: Sequence[int] = (512,),
        padding: int | str | Sequence[int | str] = 0,
        pool: int | Sequence[int] = 1,
        noisy: bool = False,
        atoms: int | None = None,
        cosines: int | None = None,
        layer_norm: bool = False,
    ) -> None:
        shape = image_shape(obs_shape, data_format)
        layers, features = convolutions(shape, data_format, convs, padding, pool, layer_norm)
        layers.insert(0, Pixels(shape, data_format))
        super().__init__(
            shape, act_dim, layers, features, hidden, noisy, atoms, cosines, layer_norm
        )


def image_shape(obs_shape: Sequence[int], data_format: str) -> tuple[int, ...]:
    one_of("data_format", data_format, ("NCHW", "NHWC"))
    if not isinstance(obs_shape, Sequence) or len(obs_shape) != 3:
        raise InputError(f"obs_shape must be (C, H, W) or (H, W, C), not {obs_shape!r}")
    return tuple(whole_number("each size in obs_shape", size) for size in obs_shape)


def convolutions(
    shape: tuple[int, ...], data_format: str, convs: Any, padding: Any, pool: Any, layer_norm: bool
) -> tuple[list[nn.Layer], int]:
    """The layers from NCHW images to flat features, and how many features there are."""
    if not convs or any(not isinstance(conv, Sequence) or len(conv) != 3 for conv in convs):
        raise InputError(f"convs must list (filters, kernel, stride) triples, not {convs!r}")
    channels, height, width = shape if data_format == "NCHW" else (shape[2], *shape[:2])
    layers: list[nn.Layer] = []
    options = _for_each(convs, "padding", padding), _for_each(convs, "pool", pool)
    for conv, margin, window in zip(convs, *options):
        filters, kernel, stride = (whole_number("each number in convs", n) for n in conv)
        window = whole_number("pool", window)
        if str(margin).lower() == "same":
            sides = [-(-side // stride) for side in (height, width)]
        else:
            margin = whole_number('padding, unless it is "same",', margin, 0)
            sides = [(side + 2 * margin - kernel) // stride + 1 for side in (height, width)]
        if min(sides) < window:
            what = f"a {kernel}x{kernel} kernel" + f" with pool {window}" * (window > 1)
            raise InputError(
                f"{what} does not fit the {height}x{width} left of "
                f"{data_format} images of shape {shape}; check data_format or use smaller convs"
            )
        require_weights_fit(channels * filters * kernel**2, "convs")
        initial = fan_in_uniform(channels * kernel * kernel)
        layers += [nn.Conv2D(channels, filters, kernel, stride, margin, **initial)]
        layers += [ChannelNorm(filters), nn.ReLU()] if layer_norm else [nn.ReLU()]
        layers += [nn.MaxPool2D(window)] if window > 1 else []
        channels, height, width = filters, sides[0] // window, sides[1] // window
    return [*layers, FlattenPixels()], channels * height * width


def _for_each(convs: Sequence[Any], name: str, value: Any) -> Sequence[Any]:
    values = value if isinstance(value, list | tuple) else [value] * len(convs)
    if len(values) != len(convs):
        raise InputError(f"{name} lists {len(values)} values for {len(convs)} convolutions")
    return values
