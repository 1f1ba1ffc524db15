"""Handing observations to any model, ours or a user's."""

from typing import Any, NamedTuple

import numpy as np
import paddle

from parl_dqn._common.errors import InputError
from parl_dqn._common.ownership import is_builtin
from parl_dqn.models.images import Pixels


class Shapes(NamedTuple):
    """Of one observation."""

    from_env: tuple[int, ...] | None  # None where more than a reshape lies between the two
    for_model: tuple[int, ...]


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
    if expected is not None and tuple(shape[1:]) != expected and is_builtin(model.forward):
        raise InputError(
            f"the model takes observations of shape {expected}, not {tuple(shape[1:])}"
        )


def single_shape(model: paddle.nn.Layer, shape: Any, known: Shapes | None) -> Any:
    """The shape in which the model takes it, if that is known to be a single observation."""
    shape = tuple(shape)
    if len(shape) == 1 or (
        shape == getattr(model, "obs_shape", None) and is_builtin(model.forward)
    ):
        return shape
    if known is not None and shape[1:] != known.for_model and shape in known:
        return known.for_model
    return None
