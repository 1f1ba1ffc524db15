"""Matching a model to an environment, before any step is taken."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from parl_dqn._common.errors import InputError
from parl_dqn._common.stock import is_stock
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.algorithms.adapter import Driver
from parl_dqn.env.make import as_env, spaces_of, wrapper_attribute
from parl_dqn.env.spaces import ObservationEncoder, discrete_actions
from parl_dqn.memory import SharedFrames
from parl_dqn.models import MLP, Dueling
from parl_dqn.models.inputs import pixels_layer

_SHARED_FROM_BYTES = 2048  # smaller single frames are not worth an index


def encoder_for(model: Any, space: gymnasium.Space) -> ObservationEncoder:
    if pixels_layer(model) is not None:
        return ObservationEncoder(space, "image")
    return ObservationEncoder(space, "vector" if isinstance(model, MLP | Dueling) else "own")


def require_fit(driver: Driver, encode: ObservationEncoder, action_count: int) -> None:
    model = driver.alg.model
    if is_stock(model.forward) and model.obs_shape != encode.shape:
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
            q = driver.q_values(np.zeros((2, *encode.shape), encode.dtype))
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


def evaluation_env(env: Any, training_env: Any, encode: ObservationEncoder) -> Any:
    """`env` as a Gymnasium environment, if a policy for `training_env` can play it."""
    env = as_env(env)
    if isinstance(env, VectorEnv):
        raise InputError("evaluation needs a single environment, not a vector environment")
    space = env.observation_space
    same_observations = space.shape == encode.space.shape and (
        encode.is_box or ObservationEncoder(space, "own").shape == encode.shape
    )
    if len(encode.shape) == 3:  # only uint8 images are scaled
        same_observations &= (space.dtype == np.uint8) == (encode.space.dtype == np.uint8)
    actions = discrete_actions(env.action_space)
    if not same_observations or actions != discrete_actions(spaces_of(training_env)[1]):
        raise InputError("the evaluation environment's spaces differ from the training one's")
    return env


def storage_for(
    env: Any, encode: ObservationEncoder, n_step: int, least_window: int = 0
) -> SharedFrames | None:
    """Shared frames where they save room, or None for plain arrays."""
    if encode.dtype != np.uint8 or len(encode.shape) != 3:
        return None
    history = wrapper_attribute(env, "stack_size") or 1
    if type(env.unwrapped).__name__ == "AtariVectorEnv":  # it does not tell its stack size
        history = env.single_observation_space.shape[0]
    data_format = encode.guess_data_format()
    if encode.shape[0 if data_format == "NCHW" else 2] % history:
        history = 1
    if history == 1 and math.prod(encode.shape) < _SHARED_FROM_BYTES:
        return None
    window = 2 * getattr(env, "num_envs", 1) * (n_step + history + 1)
    return SharedFrames(history, data_format, window=max(window, least_window))
