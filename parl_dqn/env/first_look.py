"""A reset before the spaces are read: some environments, as highway-env's, change them there."""

from contextlib import suppress
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from parl_dqn.env.layers import is_users_layer, layers_of
from parl_dqn.env.make import is_atari_game
from parl_dqn.env.streams import global_streams_kept
from parl_dqn.env.working_folder import InFolder


def first_info(env: Any) -> dict[str, Any]:
    """That reset's `info`, if it would reach us. The wrappers, as one that records, see nothing."""
    layers = layers_of(env)
    if isinstance(env, VectorEnv) or is_atari_game(env):
        return {}
    if any(vars(layer).get("_has_reset") for layer in layers):  # it may be in a user's episode
        return {}
    bare, inner = env.unwrapped, innermost(env)
    stream, info = vars(bare).get("_np_random"), {}
    with global_streams_kept(), suppress(Exception):  # training meets the error again, and tells
        info = dict(inner.reset(seed=0)[1])
    if "_np_random" in vars(bare):
        bare._np_random = stream
    return {} if any(map(is_users_layer, layers[: layers.index(inner)])) else info


def innermost(env: Any) -> Any:
    """Without its wrappers, but for those that it cannot work without."""
    while isinstance(env, gymnasium.Wrapper) and type(env) is not InFolder:
        env = env.env
    return env
