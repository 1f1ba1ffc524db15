"""How to make a task's environment, as often as it is needed."""

import copy
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
import psutil
from gymnasium.vector import SyncVectorEnv, VectorEnv

from parl_dqn._common.arguments import as_declared
from parl_dqn._common.errors import InputError
from parl_dqn._common.importing import find_named, member_of
from parl_dqn._common.machine import require_ram
from parl_dqn.env.first_look import first_info
from parl_dqn.env.games import PlayersHistory, is_game
from parl_dqn.env.inner_wrappers import add_inner_wrappers
from parl_dqn.env.make import NO_LIMIT, as_env, declared_by_id, is_atari, is_env_object, make_env
from parl_dqn.env.named import make_named
from parl_dqn.env.teams import teams_in

_SAMPLED = 8


@dataclass(frozen=True)
class Recipe:
    """The settings of these names. Where `env` is an environment itself, it is taken as it is."""

    env: Any
    env_args: dict[str, Any]
    wrappers: tuple[Any, ...]
    history: int
    action_repeat: int
    sticky_actions: float | None
    vectorization: str
    action_bins: int | None

    def make(self, on_info: Callable[[Any], Any] = bool, **options: Any) -> Any:
        """One environment. `options` is for the likes of `render_mode`.

        `on_info` gets the `info` of a first reset, if no wrapper stands in its way.
        """
        if self.env is None:
            raise InputError("no environment is named; give an id such as CartPole-v1")
        # These first: importing a package's wrapper registers its ids.
        wrappers = [(_wrapper(kind), args) for kind, args in map(wrapper_parts, self.wrappers)]
        history, arguments = self.history, _own_copy(self.env_args)
        if is_env_object(self.env):
            env = as_env(self.env)
        elif is_atari(self.env):
            atari = {"sticky_actions": self.sticky_actions, "action_repeat": self.action_repeat}
            env, history = make_env(self.env, arguments, history=history, **atari, **options), 1
        else:
            env = make_named(self.env, arguments, **options)
        if (wrappers or history > 1) and teams_in(env):
            raise InputError(
                "wrappers and history are for one agent; wrap a team in the function that makes "
                "it, as with SuperSuit, or use the setting recurrent"
            )
        info = first_info(env)  # before a wrapper reads the spaces
        if all(
            wrap.__module__.startswith("gymnasium.")
            for wrap, _ in wrappers
            if hasattr(wrap, "__module__")
        ):
            on_info(info)
        for wrap, given in wrappers:
            try:
                env = as_env(wrap(env, **as_declared(wrap, _own_copy(given))))
            except (TypeError, ValueError, AssertionError, gymnasium.error.Error) as error:
                name = getattr(wrap, "__name__", "one")
                raise InputError(f"wrappers: cannot apply {name}: {error}") from error
        if history > 1:
            if isinstance(env, VectorEnv):
                raise InputError(
                    "history needs an id or a single environment, not a vector environment"
                )
            env = (PlayersHistory if is_game(env) else gymnasium.wrappers.FrameStackObservation)(
                env, history
            )
        return add_inner_wrappers(env)

    def make_several(self, count: int, on_info: Callable[[Any], Any] = bool) -> VectorEnv:
        return self._native_vector_env(count) or self._copies(count, on_info)

    def _native_vector_env(self, count: int) -> VectorEnv | None:
        """Wrappers are for single environments, and our Atari games step in parallel already."""
        name, arguments = self.env, _own_copy(self.env_args)
        endless = arguments.get("max_episode_steps", 0) in NO_LIMIT  # a native form always has one
        wrapped = self.wrappers or self.history > 1 or endless
        if wrapped or self.vectorization == "sync" or not isinstance(name, str) or is_atari(name):
            return None
        with closing(self.make()) as single:  # which imports what registers the id
            spec = single.spec
        named = spec and name.rpartition(":")[2] in (spec.id, spec.name)
        if not named or spec.vector_entry_point is None or spec.additional_wrappers:
            return None
        with suppress(TypeError):  # only the single one takes those env_args
            return gymnasium.make_vec(spec.id, count, **declared_by_id(spec.id, arguments))
        return None

    def _copies(self, count: int, on_info: Callable[[Any], Any]) -> SyncVectorEnv:
        sizes: list[int] = []

        def make() -> Any:
            # The first ones load libraries and fill gaps, so the size is judged by the next.
            sizes.append(psutil.Process().memory_info().rss if len(sizes) <= 2 * _SAMPLED else 0)
            if len(sizes) == 2 * _SAMPLED + 1:
                needed = (sizes[-1] - sizes[_SAMPLED]) / _SAMPLED * count
                require_ram(f"a vector of {count:,} environments", needed, "num_envs")
            return self.make(on_info)

        return SyncVectorEnv([make] * count)


def wrapper_parts(entry: Any) -> tuple[Any, dict[str, Any]]:
    return next(iter(entry.items())) if isinstance(entry, dict) else (entry, {})


def _wrapper(kind: Any) -> Callable[..., Any]:
    if callable(kind):
        return kind
    if ":" in kind:
        return find_named("wrappers", kind)
    return member_of("wrappers", gymnasium.wrappers, kind)


def _own_copy(value: Any) -> Any:
    """Of containers, arrays and tables, which a constructor may change. All else is shared."""
    if type(value) in (dict, OrderedDict, defaultdict):
        (own := copy.copy(value)).update({key: _own_copy(item) for key, item in value.items()})
        return own
    if type(value) in (list, tuple):
        return type(value)(map(_own_copy, value))
    is_array = type(value) is np.ndarray and value.flags.writeable
    is_table = type(value).__module__.startswith("pandas") and hasattr(value, "copy")
    return value.copy() if is_array or is_table or type(value) in (set, deque) else value
