"""Getting a Gymnasium environment from an id, or from whatever a user hands over."""

from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from parl_dqn._common.errors import InputError, import_extra


def make_env(
    env_id: str, env_args: Mapping[str, Any] | None = None, **options: Any
) -> gymnasium.Env:
    """`env_id` may be `module:Id`. `options` and then `env_args` go to the environment."""
    arguments = {**options, **(env_args or {})}
    try:
        if is_atari(env_id):
            import_extra("ale_py", "atari")
            from parl_dqn.env.atari import make_atari

            return make_atari(env_id, **arguments)
        if env_id.startswith("MinAtar/") and env_id not in gymnasium.registry:
            import_extra("minatar.gym", "minatar").register_envs()
        return gymnasium.make(env_id, **arguments)
    except (gymnasium.error.Error, ModuleNotFoundError, TypeError) as error:
        raise InputError(f"cannot make the environment {env_id}: {error}") from error


def is_atari(env_id: str) -> bool:
    name = env_id.removeprefix("ale_py:")
    return name.startswith("ALE/") or name.endswith(("NoFrameskip-v0", "NoFrameskip-v4"))


def as_env(env: Any) -> Any:
    """A Gymnasium environment or vector environment."""
    if isinstance(env, gymnasium.Env | VectorEnv):
        return env
    if isinstance(env, str):
        return make_env(env)
    raise InputError(f"expected a Gymnasium environment or its id, not {type(env).__name__}")


def spaces_of(env: Any) -> tuple[gymnasium.Space, gymnasium.Space]:
    """The observation and action spaces of one environment."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def wrapper_attribute(env: Any, name: str) -> Any:
    """The attribute of the outermost wrapper that has it, or None."""
    if hasattr(env, "envs"):
        env = env.envs[0]
    while not hasattr(env, name) and hasattr(env, "env"):
        env = env.env
    return getattr(env, name, None)
