"""Reading a Paddle model as a chain of affine layers, or saying why it is not one."""

import ctypes
import math
from dataclasses import dataclass

import numpy as np
import paddle
from paddle import nn

from parl_dqn._common.stock import is_stock
from parl_dqn.fused.plan import offsets
from parl_dqn.models import Dueling, NoisyLinear
from parl_dqn.models.heads import FractionEmbedding
from parl_dqn.models.layers import FlattenPixels, Pixels
from parl_dqn.models.network import Network


class Unsupported(Exception):
    """The fused backend would not compute exactly what Paddle does."""


@dataclass
class Affine:
    """A linear layer or a convolution, as: out[position, :] = patch(position) @ weight + bias."""

    weight: paddle.Tensor
    bias: paddle.Tensor
    in_size: int  # floats in one sample's input
    positions: np.ndarray  # where each patch starts in it; a linear layer has one
    patch: np.ndarray  # the offsets of a patch's elements from there
    weight_rows: np.ndarray  # where those elements' weights lie
    weight_columns: np.ndarray
    relu: bool = False
    noisy: NoisyLinear | None = None

    @property
    def width(self) -> int:
        return len(self.weight_columns)

    @property
    def out_size(self) -> int:
        return len(self.positions) * self.width

    def parameters(self) -> list[paddle.Tensor]:
        sigmas = [] if self.noisy is None else [self.noisy.weight_sigma, self.noisy.bias_sigma]
        return [self.weight, self.bias, *sigmas]


@dataclass
class Layout:
    obs_shape: tuple[int, ...]
    scales_pixels: bool
    trunk: list[Affine]
    streams: list[list[Affine]]  # the head, or the advantage and the value
    atoms: int | None
    embedding: list[Affine]  # of quantile fractions, if the model takes any
    basis: np.ndarray | None  # its input, which the model changes in place

    def layers(self) -> list[Affine]:
        return [layer for chain in (self.trunk, self.embedding, *self.streams) for layer in chain]

    def parameters(self) -> list[paddle.Tensor]:
        return [tensor for layer in self.layers() for tensor in layer.parameters()]


def view(tensor: paddle.Tensor) -> np.ndarray:
    """The tensor's own memory, flat. It is valid only while `data_ptr()` stays the same."""
    if not tensor.place.is_cpu_place():
        raise Unsupported("the model is not on the CPU")
    if tensor.dtype != paddle.float32 or not tensor.is_contiguous() or not tensor.data_ptr():
        raise Unsupported("a weight is not contiguous float32")
    memory = (ctypes.c_float * math.prod(tensor.shape)).from_address(tensor.data_ptr())
    return np.ctypeslib.as_array(memory)


def read_layout(model: nn.Layer) -> Layout:
    if not isinstance(model, Network | Dueling):
        raise Unsupported(f"{type(model).__name__} is not an MLP, a CNN or a Dueling")
    if not is_stock(model.forward) or type(model).__call__ is not nn.Layer.__call__:
        raise Unsupported(f"{type(model).__name__} has its own forward")
    for layer in model.sublayers(include_self=True):
        if layer._forward_pre_hooks or layer._forward_post_hooks or "forward" in vars(layer):
            raise Unsupported(f"a {type(layer).__name__} has a forward hook or a replaced forward")

    trunk, shape = _chain(model.trunk), model.obs_shape
    convs: list[Affine] = []
    scales_pixels = bool(trunk) and type(trunk[0]) is Pixels
    if scales_pixels:
        convs, trunk = _read_convs(trunk, shape)
    elif len(shape) != 1:
        raise Unsupported("the model takes images but does not start as a CNN does")
    size = convs[-1].out_size if convs else shape[0]
    linears = _read_linears(trunk, size)
    size = linears[-1].out_size if linears else size
    heads = [model.advantage, model.value] if isinstance(model, Dueling) else [model.head]
    streams = [_read_linears(_chain(head), size) for head in heads]
    if any(not chain or chain[-1].relu for chain in streams):
        raise Unsupported("a head does not end in a linear layer")
    embedding, basis = _read_embedding(model, size)
    each = 1 if embedding else model.atoms or 1
    if streams[0][-1].width % each:
        raise Unsupported("the head's outputs do not divide into atoms")
    if len(streams) == 2 and streams[1][-1].width != each:
        raise Unsupported("the value stream has more than one output an atom")

    layout = Layout(shape, scales_pixels, convs + linears, streams, model.atoms, embedding, basis)
    if sorted(map(id, layout.parameters())) != sorted(map(id, model.state_dict().values())):
        raise Unsupported("the model has extra or shared weights")
    return layout


def _read_embedding(model: nn.Layer, features: int) -> tuple[list[Affine], np.ndarray | None]:
    layer = model.embedding
    if layer is None:
        return [], None
    if type(layer) is not FractionEmbedding:
        raise Unsupported(f"the model holds a {type(layer).__name__} that has no fused form")
    chain = _read_linears(_chain(layer.layers), layer.basis.shape[1])
    if not chain or chain[-1].width != features or len(layer.basis) != model.atoms:
        raise Unsupported("the embedding of fractions does not fit the model")
    return chain, layer.basis


def _chain(container: nn.Layer) -> list[nn.Layer]:
    if type(container) is not nn.Sequential:
        raise Unsupported(f"the model holds a {type(container).__name__} where a Sequential was")
    return list(container._sub_layers.values())


def _read_linears(layers: list[nn.Layer], size: int) -> list[Affine]:
    chain: list[Affine] = []
    for layer in layers:
        if type(layer) is nn.ReLU and chain:
            chain[-1].relu = True
            continue
        if type(layer) not in (nn.Linear, NoisyLinear) or layer.bias is None:
            raise Unsupported(f"the model holds a {type(layer).__name__} that has no fused form")
        width = layer.weight.shape[-1]
        if list(layer.weight.shape) != [size, width] or list(layer.bias.shape) != [width]:
            raise Unsupported("the sizes of the model's layers do not follow on from each other")
        tables = offsets(), offsets((size, 1)), offsets((size, width)), offsets((width, 1))
        noisy = layer if type(layer) is NoisyLinear else None
        chain.append(Affine(layer.weight, layer.bias, size, *tables, noisy=noisy))
        size = width
    return chain


def _read_convs(
    layers: list[nn.Layer], shape: tuple[int, ...]
) -> tuple[list[Affine], list[nn.Layer]]:
    """The convolutions of a CNN's trunk, and the layers after them. Outputs are channels-last."""
    channels_first = layers[0].data_format == "NCHW"
    channels, height, width = shape if channels_first else (shape[2], *shape[:2])
    chain: list[Affine] = []
    for index, layer in enumerate(layers[1:], 1):
        if type(layer) is FlattenPixels and chain:
            return chain, layers[index + 1 :]
        if type(layer) is nn.ReLU and chain:
            chain[-1].relu = True
            continue
        if not _is_plain_conv(layer, channels, height, width):
            raise Unsupported(f"the model holds a {type(layer).__name__} that has no fused form")
        filters, _, kernel_height, kernel_width = layer.weight.shape
        area = kernel_height * kernel_width
        # Each axis of a patch: its size, its stride in the image, its stride in the weight.
        if channels_first:
            down, across = width, 1
            axes = [(channels, height * width, area), (kernel_height, down, kernel_width)]
            axes.append((kernel_width, across, 1))
        else:
            down, across = width * channels, channels
            axes = [(kernel_height, down, kernel_width), (kernel_width, across, 1)]
            axes.append((channels, 1, area))
        in_size = channels * height * width
        height = (height - kernel_height) // layer._stride[0] + 1
        width = (width - kernel_width) // layer._stride[1] + 1
        chain.append(
            Affine(
                layer.weight,
                layer.bias,
                in_size,
                offsets((height, layer._stride[0] * down), (width, layer._stride[1] * across)),
                offsets(*((size, stride) for size, stride, _ in axes)),
                offsets(*((size, stride) for size, _, stride in axes)),
                offsets((filters, channels * area)),
            )
        )
        channels, channels_first = filters, False
    raise Unsupported("the model's convolutions are not followed by its own flattening")


def _is_plain_conv(layer: nn.Layer, channels: int, height: int, width: int) -> bool:
    return (
        type(layer) is nn.Conv2D
        and layer.bias is not None
        and (layer._padding, layer._groups, list(layer._dilation)) == (0, 1, [1, 1])
        and layer._data_format == "NCHW"
        and layer.weight.shape[1] == channels
        and layer.weight.shape[2] <= height
        and layer.weight.shape[3] <= width
    )
