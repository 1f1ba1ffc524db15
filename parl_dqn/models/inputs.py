"""Handing observations to any model, ours or a user's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.errors import InputError
from parl_dqn._common.stock import is_stock
from parl_dqn.models.layers import Pixels


def pixels_layer(model: paddle.nn.Layer) -> Pixels | None:
    """The layer that scales uint8 images, if the model is or holds a CNN."""
    return next((layer for layer in model.sublayers() if isinstance(layer, Pixels)), None)


def to_model_input(model: paddle.nn.Layer, obs: Any) -> paddle.Tensor:
    """float32 with the values unchanged, except that a CNN gets uint8 to scale by itself."""
    if not isinstance(obs, paddle.Tensor):
        obs = np.asarray(obs)
        obs = paddle.to_tensor(obs if obs.dtype == np.uint8 else obs.astype(np.float32, copy=False))
    if obs.dtype == paddle.float32 or (obs.dtype == paddle.uint8 and pixels_layer(model)):
        return obs
    return obs.astype("float32")


def require_batch_for(model: paddle.nn.Layer, shape: Any) -> None:
    """Built-in models know the shape of their input."""
    expected = getattr(model, "obs_shape", None)
    if is_stock(model.forward) and tuple(shape[1:]) != expected:
        raise InputError(
            f"the model takes observations of shape {expected}, not {tuple(shape[1:])}"
        )


def is_single_observation(model: paddle.nn.Layer, shape: Any) -> bool:
    return len(shape) == 1 or (is_stock(model.forward) and tuple(shape) == model.obs_shape)


@contextmanager
def evaluating(model: paddle.nn.Layer) -> Iterator[None]:
    """Turns dropout and batch-norm updates off, then gives each layer its own mode back."""
    training = [layer for layer in model.sublayers(include_self=True) if layer.training]
    for layer in training:
        layer.training = False
    try:
        yield
    finally:
        for layer in training:
            layer.training = True
