"""Matching a model to an environment, before any step is taken."""

import traceback
from typing import Any

import gymnasium
import numpy as np
import paddle

from parl_dqn._common.errors import InputError
from parl_dqn._common.means import muted
from parl_dqn._common.ownership import is_builtin
from parl_dqn.agents.adapter import Adapter
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.core.algorithm import models_of
from parl_dqn.core.model import Model, evaluating
from parl_dqn.env.actions import Actions
from parl_dqn.env.spaces import ObservationEncoder, declared_scale
from parl_dqn.models import MLP, Candidates, Dueling, Recurrent
from parl_dqn.models.inputs import pixels_layer, to_model_input
from parl_dqn.models.network import Network
from parl_dqn.models.normalized import network_of
from parl_dqn.models.recurrent import state_size_of


def encoder_for(model: Any, space: gymnasium.Space) -> ObservationEncoder:
    model = network_of(model)
    if pixels_layer(model) is not None:
        return ObservationEncoder(space, "image")
    if isinstance(model, Candidates):
        return ObservationEncoder(space, "table")
    if isinstance(model, MLP | Dueling | Recurrent) and model.obs_shape is not None:
        return ObservationEncoder(space, "vector")
    own = ObservationEncoder(space, "own")
    if len(own.shape) > 1 and own.dtype != np.uint8 and output_shape(model, own) is None:
        flat = ObservationEncoder(space, "vector")
        return own if output_shape(model, flat) is None else flat
    return own


def tell_of_parts(model: Any, space: gymnasium.Space) -> None:
    """Each layer in it that has `takes_dict` learns where the parts of an observation lie."""
    for layer in model.sublayers(include_self=True):
        if getattr(layer, "takes_dict", False):
            if not (isinstance(layer, Model) and type(layer).takes_dict):
                raise InputError("takes_dict must be set on a class that derives from Model")
            layer.obs_parts = dict_shapes(type(layer), space)


def dict_shapes(kind: type, space: gymnasium.Space) -> dict[Any, Any]:
    if not isinstance(space, gymnasium.spaces.Dict):
        raise InputError(f"{kind.__name__} has takes_dict, but the observations are not a Dict")
    return ObservationEncoder(space, "own").part_shapes()


def takes_any_sizes(model: Any) -> bool:
    """Whether it reads an observation part by part, so that its weights may fit larger ones."""
    layers = model.sublayers(include_self=True)
    return any(isinstance(x, Candidates) or getattr(x, "takes_dict", False) for x in layers)


def output_shape(model: Any, encode: ObservationEncoder) -> list[int] | None:
    """For a batch of 2. None if the model fails on it; `require_fit` says why."""
    obs = to_model_input(model, np.zeros((2, *encode.shape), encode.dtype))
    size = state_size_of(model)
    try:
        with globals_untouched(), paddle.no_grad(), evaluating(model):
            return list((model(obs, paddle.zeros([2, size]))[0] if size else model(obs)).shape)
    except Exception:
        return None


def settle_input_scale(alg: Any, space: Any) -> None:
    """A built-in CNN that has neither learnt nor been given weights goes by the space's bounds."""
    model, pixels = alg.model, pixels_layer(alg.model)
    built_in = isinstance(model, Network | Dueling | Recurrent) and is_builtin(model.forward)
    built_in = built_in and model.obs_shape
    has_learnt = np.size(getattr(alg, "last_priority", ())) > 0
    if not (built_in and pixels and pixels.scale_is_open) or has_learnt:
        return
    scale = declared_scale(space)
    usual = scale == 1 or (scale == 255 and space.dtype == np.uint8)
    for network in models_of(alg).values():
        if type(network) is type(model) and (layer := pixels_layer(network)):
            layer.set_optional_weight("input_scale", None if usual else np.array([scale]))


def require_fit(adapter: Adapter, encode: ObservationEncoder, actions: Actions) -> None:
    model = adapter.alg.model
    if isinstance(model, Candidates) and model.obs_shape != encode.shape:
        raise InputError("Candidates was built for other shapes than those of the observations")
    if is_builtin(model.forward) and model.obs_shape not in (None, encode.shape):
        if len(encode.shape) == 1:
            remedy = f"obs_dim={encode.shape[0]}"
        else:
            remedy = f"obs_shape={encode.shape}, data_format='{encode.guess_data_format()}'"
        raise InputError(
            f"the model takes observations of shape {model.obs_shape}, but the environment's are "
            f"{encode.shape}; build it with {remedy}"
        )
    try:
        with globals_untouched(), muted():
            q = adapter.q_values(np.zeros((2, *encode.shape), encode.dtype))
    except InputError:
        raise
    except (ValueError, RuntimeError, AssertionError) as error:
        raise InputError(_why_it_fails(model, encode, error)) from error
    if q.shape != (2, actions.count):
        what = f"values in its {len(actions.branches)} branches" if actions.branches else "actions"
        raise InputError(
            f"the model gives values of shape {list(q.shape[1:])}, but the environment has "
            f"{actions.count} {what}; build it with act_dim={actions.count}"
        )


def _why_it_fails(model: Any, encode: ObservationEncoder, error: Exception) -> str:
    forward = getattr(network_of(model).forward, "__code__", None)
    lines = [n for frame, n in traceback.walk_tb(error.__traceback__) if frame.f_code is forward]
    place = f" at line {lines[0]}" if lines and not is_builtin(network_of(model).forward) else ""
    joined = isinstance(encode.space, gymnasium.spaces.Dict | gymnasium.spaces.Tuple)
    return (
        f"the model fails{place} on the environment's observations, of shape {encode.shape}"
        f"{' (their parts are joined into one vector)' * joined}; check that each layer takes "
        f"what the one before gives ({(str(error).strip().splitlines() or [repr(error)])[0]})"
    )
