"""The environments that settings describe."""

from typing import Any

import gymnasium
from gymnasium.vector import SyncVectorEnv, VectorEnv

from parl_dqn._common.errors import InputError
from parl_dqn.env.make import is_atari, make_env
from parl_dqn.settings.schema import Settings, values_of


def single_env(settings: Settings, **options: Any) -> gymnasium.Env:
    """One environment, as training sees it. `options` is for the likes of `render_mode`."""
    if settings.env is None:
        raise InputError("no environment is named; give an id such as CartPole-v1")
    if is_atari(settings.env):
        atari = values_of(settings, "sticky_actions", "action_repeat", "history")
        return make_env(settings.env, settings.env_args, **atari, **options)
    return with_history(make_env(settings.env, settings.env_args, **options), settings.history)


def training_env(settings: Settings) -> Any:
    if settings.num_envs == 1:
        return single_env(settings)
    return SyncVectorEnv([lambda: single_env(settings)] * settings.num_envs)


def with_history(env: gymnasium.Env, history: int) -> gymnasium.Env:
    if history == 1:
        return env
    if isinstance(env, VectorEnv):
        raise InputError("history needs an id or a single environment, not a vector environment")
    return gymnasium.wrappers.FrameStackObservation(env, history)
