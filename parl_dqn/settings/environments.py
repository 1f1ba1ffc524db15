"""The environments that settings describe."""

from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import gymnasium
import psutil
from gymnasium.vector import SyncVectorEnv, VectorEnv

from parl_dqn._common.arguments import as_declared
from parl_dqn._common.errors import InputError
from parl_dqn._common.importing import find_named, member_of
from parl_dqn._common.machine import require_ram
from parl_dqn.env.make import as_env, declared_by_id, is_atari, is_env_object, make_env
from parl_dqn.env.named import make_named
from parl_dqn.settings.schema import Settings, values_of
from parl_dqn.settings.wrappers import wrapper_parts

_SAMPLED = 8


def single_env(settings: Settings, **options: Any) -> Any:
    """One environment, as training sees it. `options` is for the likes of `render_mode`.

    Where the settings hold an environment itself, it is that one, whether single or not.
    """
    if settings.env is None:
        raise InputError("no environment is named; give an id such as CartPole-v1")
    # These first: importing a package's wrapper registers its ids.
    wrappers = [(_wrapper(kind), args) for kind, args in map(wrapper_parts, settings.wrappers)]
    history = settings.history
    if is_env_object(settings.env):
        env = as_env(settings.env)
    elif is_atari(settings.env):
        atari = values_of(settings, "sticky_actions", "action_repeat", "history")
        env, history = make_env(settings.env, settings.env_args, **atari, **options), 1
    else:
        env = make_named(settings.env, settings.env_args, **options)
    for wrap, arguments in wrappers:
        try:
            env = as_env(wrap(env, **as_declared(wrap, arguments)))
        except (TypeError, ValueError, AssertionError, gymnasium.error.Error) as error:
            name = getattr(wrap, "__name__", "one")
            raise InputError(f"wrappers: cannot apply {name}: {error}") from error
    if history == 1:
        return env
    if isinstance(env, VectorEnv):
        raise InputError("history needs an id or a single environment, not a vector environment")
    return gymnasium.wrappers.FrameStackObservation(env, history)


def training_env(settings: Settings) -> Any:
    if is_env_object(settings.env):
        several = settings.num_envs not in (1, getattr(settings.env, "num_envs", 1))
        if settings.env_args or several or settings.actors:
            name = "actors" if settings.actors else "env_args and num_envs"
            raise InputError(f"{name} need an id, a class or a function, to make environments from")
    elif settings.num_envs > 1 and not settings.actors:
        return vector_env(settings)
    return single_env(settings)


def vector_env(settings: Settings) -> VectorEnv:
    return _native_vector_env(settings) or copies_of_env(settings)


def _native_vector_env(settings: Settings) -> VectorEnv | None:
    """Wrappers are for single environments, and our Atari games step in parallel as they are."""
    name, wrapped = settings.env, settings.wrappers or settings.history > 1
    if wrapped or settings.rules == 1 or not isinstance(name, str) or is_atari(name):
        return None
    with closing(single_env(settings)) as single:  # which imports what registers the id
        spec = single.spec
    named = spec and name.rpartition(":")[2] in (spec.id, spec.name)
    if not named or spec.vector_entry_point is None or spec.additional_wrappers:
        return None
    arguments = declared_by_id(spec.id, settings.env_args)
    with suppress(TypeError):  # only the single one takes those env_args
        return gymnasium.make_vec(spec.id, settings.num_envs, **arguments)
    return None


def copies_of_env(settings: Settings) -> SyncVectorEnv:
    sizes: list[int] = []

    def make() -> Any:
        # The first ones load libraries and fill gaps, so the size is judged by the next.
        sizes.append(psutil.Process().memory_info().rss if len(sizes) <= 2 * _SAMPLED else 0)
        if len(sizes) == 2 * _SAMPLED + 1:
            needed = (sizes[-1] - sizes[_SAMPLED]) / _SAMPLED * settings.num_envs
            require_ram(f"a vector of {settings.num_envs:,} environments", needed, "num_envs")
        return single_env(settings)

    env = SyncVectorEnv([make] * settings.num_envs)
    if len({id(member.unwrapped) for member in env.envs}) < env.num_envs:
        raise InputError("num_envs needs a function that makes a new environment at each call")
    return env


def _wrapper(kind: Any) -> Callable[..., Any]:
    if callable(kind):
        return kind
    if ":" in kind:
        return find_named("wrappers", kind)
    return member_of("wrappers", gymnasium.wrappers, kind)
