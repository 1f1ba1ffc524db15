"""What an environment is made of: its wrappers, and the members of a vector environment."""

from typing import Any

from gymnasium.vector import AsyncVectorEnv, VectorEnv

from parl_dqn._common.ownership import LIBRARIES


def is_users_layer(layer: Any) -> bool:
    """Whether a user or another package wrote it."""
    return type(layer).__module__.partition(".")[0] not in LIBRARIES


def layers_of(env: Any) -> list[Any]:
    """From the outside in, as far as they are in this process."""
    layers = [env]
    for layer in layers:
        inside = getattr(layer, "__dict__", {})
        # PettingZoo's parallel wrapper has a name of its own for it.
        layers += [inside[n] for n in ("env", "aec_env") if hasattr(inside.get(n), "step")]
        layers += inside.get("envs", []) if isinstance(layer, VectorEnv) else []
    return layers


def single_env_in(env: Any) -> Any:
    """The environment, or the first of a vector of them; None if none shows the same by itself."""
    return vars(env).get("envs", [None])[0] if isinstance(env, VectorEnv) else env


def wrapper_attribute(env: Any, name: str) -> Any:
    """The attribute of the outermost wrapper that has it, or None.

    In a vector environment, the search goes on into the first of its environments.
    """
    while not hasattr(env, name):
        if isinstance(env, AsyncVectorEnv):  # asking for what is not there would end its workers
            return env.get_attr(name)[0] if workers_have(env, name) else None
        if not hasattr(env, "env") and not hasattr(env, "envs"):
            break
        env = env.env if hasattr(env, "env") else env.envs[0]
    return getattr(env, name, None)


def workers_have(env: Any, name: str) -> bool:
    return isinstance(env, AsyncVectorEnv) and all(env.call("has_wrapper_attr", name))
