"""Matching a model and a memory to an environment, before any step is taken."""

import math
import traceback
from typing import Any

import gymnasium
import numpy as np
import paddle
from gymnasium.vector import VectorEnv

from parl_dqn._common.errors import InputError
from parl_dqn._common.means import muted
from parl_dqn._common.ownership import is_own
from parl_dqn.agents.adapter import Adapter
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.core.algorithm import models_of
from parl_dqn.core.model import evaluating
from parl_dqn.env.actions import Actions, actions_of
from parl_dqn.env.games import is_game
from parl_dqn.env.make import spaces_of, stack_size
from parl_dqn.env.named import env_from
from parl_dqn.env.spaces import ObservationEncoder, declared_scale
from parl_dqn.memory import SharedFrames
from parl_dqn.memory.image_parts import ImageParts
from parl_dqn.memory.storage import Storage
from parl_dqn.models import MLP, Dueling, Recurrent
from parl_dqn.models.inputs import pixels_layer, to_model_input
from parl_dqn.models.network import Network
from parl_dqn.models.normalized import network_of
from parl_dqn.models.recurrent import state_size_of
from parl_dqn.sources.source import Source

_SHARED_FROM_BYTES = 2048  # smaller single frames are not worth an index


def encoder_for(model: Any, space: gymnasium.Space) -> ObservationEncoder:
    model = network_of(model)
    if pixels_layer(model) is not None:
        return ObservationEncoder(space, "image")
    if isinstance(model, MLP | Dueling | Recurrent) and model.obs_shape is not None:
        return ObservationEncoder(space, "vector")
    own = ObservationEncoder(space, "own")
    if len(own.shape) > 1 and own.dtype != np.uint8 and output_shape(model, own) is None:
        flat = ObservationEncoder(space, "vector")
        return own if output_shape(model, flat) is None else flat
    return own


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
    built_in = isinstance(model, Network | Dueling | Recurrent) and is_own(model.forward)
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
    if is_own(model.forward) and model.obs_shape not in (None, encode.shape):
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
    place = f" at line {lines[0]}" if lines and not is_own(network_of(model).forward) else ""
    joined = isinstance(encode.space, gymnasium.spaces.Dict | gymnasium.spaces.Tuple)
    return (
        f"the model fails{place} on the environment's observations, of shape {encode.shape}"
        f"{' (their parts are joined into one vector)' * joined}; check that each layer takes "
        f"what the one before gives ({(str(error).strip().splitlines() or [repr(error)])[0]})"
    )


def evaluation_env(env: Any, source: Source) -> Any:
    """`env` as a Gymnasium environment, if a policy for `source` can play it."""
    env = env_from(env)
    if isinstance(env, VectorEnv):
        raise InputError("evaluation needs a single environment, not a vector environment")
    require_same_spaces(env, source, "evaluation environment")
    return env


def require_same_spaces(env: Any, source: Source, what: str) -> None:
    (space, action_space), encode = spaces_of(env), source.encoder
    same_observations = space.shape == encode.space.shape and (
        encode.is_box or ObservationEncoder(space, "own").shape == encode.shape
    )
    if len(encode.shape) == 3:  # only uint8 images are scaled
        same_observations &= (space.dtype == np.uint8) == (encode.space.dtype == np.uint8)
    same_actions = actions_of(action_space).kind() == source.actions.kind()
    if not (same_observations and same_actions and is_game(env) == source.is_game):
        raise InputError(f"the {what}'s spaces differ from the training one's")


def storage_for(
    env: Any,
    encode: ObservationEncoder,
    n_step: int,
    envs: int,
    least_window: int = 0,
    image_parts: bool = False,
) -> Storage:
    """Shared frames where they save room. `image_parts`: for those in a Dict or a Tuple too."""
    history = stack_size(env) or 1

    def window() -> int:
        # A frame is last named a stack and an n-step span after it was first, in any environment.
        return max(2 * envs * (n_step + history + 1), least_window)

    images = {start: leaf.shape for start, leaf in encode.images() if leaf.dtype == np.uint8}
    if images and image_parts:
        parts = [(at, math.prod(s), history if s[0] == history else 1) for at, s in images.items()]
        return ImageParts(parts, encode.one_hot_parts(without=images), window())
    if encode.dtype != np.uint8 or len(encode.shape) != 3:
        return Storage(encode.one_hot_parts())
    data_format = encode.guess_data_format()
    if encode.shape[0 if data_format == "NCHW" else 2] % history:
        history = 1
    if history == 1 and math.prod(encode.shape) < _SHARED_FROM_BYTES:
        return Storage()
    return SharedFrames(history, data_format, window=window())
