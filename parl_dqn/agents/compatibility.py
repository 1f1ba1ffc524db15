"""Matching a model and a memory to an environment, before any step is taken."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from parl_dqn._common.errors import InputError
from parl_dqn._common.ownership import is_own
from parl_dqn.agents.adapter import Adapter
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.env.actions import Actions
from parl_dqn.env.make import as_env, stack_size
from parl_dqn.env.spaces import ObservationEncoder
from parl_dqn.memory import SharedFrames
from parl_dqn.memory.storage import Storage
from parl_dqn.models import MLP, Dueling
from parl_dqn.models.inputs import pixels_layer
from parl_dqn.sources.source import Source

_SHARED_FROM_BYTES = 2048  # smaller single frames are not worth an index


def encoder_for(model: Any, space: gymnasium.Space) -> ObservationEncoder:
    if pixels_layer(model) is not None:
        return ObservationEncoder(space, "image")
    flat = isinstance(model, MLP | Dueling) and model.obs_shape is not None
    return ObservationEncoder(space, "vector" if flat else "own")


def require_fit(adapter: Adapter, encode: ObservationEncoder, action_count: int) -> None:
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
        with globals_untouched():
            q = adapter.q_values(np.zeros((2, *encode.shape), encode.dtype))
    except InputError:
        raise
    except (ValueError, RuntimeError, AssertionError) as error:
        raise InputError(
            f"the model fails on the environment's observations, of shape {encode.shape}; change "
            f"its input size ({str(error).strip().splitlines()[0] if str(error) else error!r})"
        ) from error
    if q.shape != (2, action_count):
        raise InputError(
            f"the model gives values of shape {list(q.shape[1:])}, but the environment has "
            f"{action_count} actions; build it with act_dim={action_count}"
        )


def evaluation_env(env: Any, source: Source) -> Any:
    """`env` as a Gymnasium environment, if a policy for `source` can play it."""
    env, encode = as_env(env), source.encoder
    if isinstance(env, VectorEnv):
        raise InputError("evaluation needs a single environment, not a vector environment")
    space = env.observation_space
    same_observations = space.shape == encode.space.shape and (
        encode.is_box or ObservationEncoder(space, "own").shape == encode.shape
    )
    if len(encode.shape) == 3:  # only uint8 images are scaled
        same_observations &= (space.dtype == np.uint8) == (encode.space.dtype == np.uint8)
    actions, own = Actions(env.action_space), source.actions
    if not same_observations or (actions.count, actions.first) != (own.count, own.first):
        raise InputError("the evaluation environment's spaces differ from the training one's")
    return env


def storage_for(
    env: Any, encode: ObservationEncoder, n_step: int, envs: int, least_window: int = 0
) -> Storage:
    """Shared frames where they save room."""
    if encode.dtype != np.uint8 or len(encode.shape) != 3:
        return Storage(encode.one_hot_parts())
    history = stack_size(env) or 1
    data_format = encode.guess_data_format()
    if encode.shape[0 if data_format == "NCHW" else 2] % history:
        history = 1
    if history == 1 and math.prod(encode.shape) < _SHARED_FROM_BYTES:
        return Storage()
    # A frame is last named a stack and an n-step span after it was first, in any environment.
    window = 2 * envs * (n_step + history + 1)
    return SharedFrames(history, data_format, window=max(window, least_window))
