"""Getting a Gymnasium environment from an id, or from whatever a user hands over."""

import re
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import VectorEnv

from parl_dqn._common.arguments import as_declared
from parl_dqn._common.errors import InputError, import_extra
from parl_dqn._common.secrets import without_secrets
from parl_dqn.env.games import TwoPlayerGame, is_pettingzoo
from parl_dqn.env.layers import wrapper_attribute
from parl_dqn.env.legacy import LegacyEnv, is_legacy
from parl_dqn.env.minatar import FreshStart
from parl_dqn.env.teams import Team

NO_LIMIT = None, -1  # as max_episode_steps


def make_env(
    env_id: str, env_args: Mapping[str, Any] | None = None, **options: Any
) -> gymnasium.Env:
    """`env_id` may be `module:Id`. `options` and then `env_args` go to the environment."""
    arguments = {**options, **(env_args or {})}
    env_id = full_atari_id(env_id, unskip=False) if env_id.count("ALE/") else env_id
    if arguments.get("max_episode_steps", 0) in NO_LIMIT:  # to Gymnasium, None is the id's own
        arguments["max_episode_steps"] = None if is_atari(env_id) else -1
    try:
        if is_atari(env_id):
            import_extra("ale_py", "atari")
            from parl_dqn.env.atari import make_atari

            return make_atari(env_id, **declared_by_id(env_id, arguments))
        if env_id.startswith("MinAtar/") and env_id not in gymnasium.registry:
            import_extra("minatar.gym", "minatar").register_envs()
        env = gymnasium.make(env_id, **declared_by_id(env_id, arguments))
        return FreshStart(env) if type(env.unwrapped).__module__ == "minatar.gym" else env
    except InputError:
        raise
    except (gymnasium.error.Error, ModuleNotFoundError, TypeError, ValueError) as error:
        error.args = (without_secrets(str(error)),)  # Gymnasium lists the arguments
        raise InputError(f"cannot make the environment {env_id}: {error}") from error


def declared_by_id(env_id: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """With the types that the id's class declares. An id without a version is the newest."""
    name, specs = env_id.rpartition(":")[2], gymnasium.registry.values()
    named = [spec for spec in specs if name in (spec.id, spec.id.rpartition("-v")[0])]
    maker: Any = max(named, key=lambda spec: spec.version or 0).entry_point if named else None
    maker = load_env_creator(maker) if isinstance(maker, str) and arguments else maker
    return as_declared(gymnasium.make, as_declared(maker, arguments))


def is_env_object(env: Any) -> bool:
    """As opposed to what names an environment, or makes one."""
    return hasattr(env, "step") and not isinstance(env, type)


def id_of(env: Any) -> str | None:
    return env if isinstance(env, str) else getattr(getattr(env, "spec", None), "id", None)


def is_atari(env_id: Any) -> bool:
    name = env_id.removeprefix("ale_py:") if isinstance(env_id, str) else ""
    return name.startswith("ALE/") or name.endswith(("NoFrameskip-v0", "NoFrameskip-v4"))


def full_atari_id(env_id: str, unskip: bool) -> str:
    """For `ALE/Pong` and `PongNoFrameskip`, the id with its version. Other ids stay as they are.

    With `unskip`, `Pong-v4` and its like become the same game without its frame skip.
    """
    name = env_id.removeprefix("ale_py:")
    if re.fullmatch(r"ALE/\w+|\w+NoFrameskip", name):
        return f"{env_id}-v{5 if '/' in name else 4}"
    if unskip and re.fullmatch(r"\w+-v[04]", name) and find_spec("ale_py"):
        if name not in gymnasium.registry:
            import_module("ale_py")
        if (unskipped := name.replace("-v", "NoFrameskip-v")) in gymnasium.registry:
            return unskipped
    return env_id


def as_env(env: Any) -> Any:
    """A Gymnasium environment or vector environment, from one, from an id, or from gym's kind."""
    if isinstance(env, str):
        return make_env(env)
    if isinstance(env, VectorEnv):
        return env
    if is_pettingzoo(env):
        return TwoPlayerGame(env) if hasattr(env, "last") else Team(env)
    if vars(type(env)).get("four_value_step"):  # CompatWrapper itself, which would only lose detail
        return env.env
    if not isinstance(env, TwoPlayerGame | Team) and is_legacy(env):
        return LegacyEnv(env)
    if isinstance(env, gymnasium.Env):
        for name in ("observation_space", "action_space"):
            if getattr(env, name, None) is None:
                raise InputError(f"{type(env.unwrapped).__name__} must set self.{name}")
        return env
    raise InputError(
        f"expected a Gymnasium environment or its id, not {type(env).__name__}; "
        "any other needs reset, step, observation_space and action_space"
    )


def spaces_of(env: Any) -> tuple[gymnasium.Space, gymnasium.Space]:
    """The observation and action spaces of one environment."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def stack_size(env: Any) -> int | None:
    """How many frames an observation holds, if the environment stacks them."""
    if is_atari_vector(env):  # it has no attribute for that
        return env.unwrapped.single_observation_space.shape[0]
    return wrapper_attribute(env, "stack_size") or wrapper_attribute(env, "num_stack")  # gym's name


def is_atari_game(env: Any) -> bool:
    return hasattr(env.unwrapped, "ale") or type(env.unwrapped).__module__ == "parl_dqn.env.atari"


def is_atari_vector(env: Any) -> bool:
    return type(env.unwrapped).__name__ == "AtariVectorEnv"
