"""Environments of the gym package, and any with the older four-value `step`, as Gymnasium ones.

shimmy does not serve: it needs gym installed, must be told which API an environment has, and
leaves gym broken under NumPy 2.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from parl_dqn._common.errors import InputError

_GYM_MODULES_OF_NUMPY_1 = ("gym.utils.passive_env_checker", "gym.envs.classic_control.acrobot")


def is_legacy(env: Any) -> bool:
    if not isinstance(env, gymnasium.Env):
        return all(hasattr(env, n) for n in ("reset", "step", "observation_space", "action_space"))
    # An old class may have had no more than its base class changed to Gymnasium's.
    old_step = any(getattr(type(layer), "four_value_step", False) for layer in _layers(env))
    return old_step or not _reset_takes_seed(env)


class LegacyEnv(gymnasium.Env):
    """Takes `reset` with or without a seed and an info, and `step` with four or five values."""

    def __init__(self, env: Any) -> None:
        if getattr(env, "is_vector_env", False):
            raise InputError("gym's vector environments cannot be used; pass a single environment")
        _lend_gym_old_numpy_names()
        self.env = env
        self.observation_space = _convert(env.observation_space)
        self.action_space = _convert(env.action_space)
        metadata = getattr(env, "metadata", {})
        self.metadata = {"render_modes": metadata.get("render.modes", []), **metadata}
        self.render_mode = getattr(env, "render_mode", None)
        limits = (getattr(layer, "_max_episode_steps", None) for layer in _layers(env))
        self._max_episode_steps = next(filter(None, limits), None)
        if env_id := getattr(getattr(env, "spec", None), "id", None):
            self.spec = EnvSpec(env_id, max_episode_steps=self._max_episode_steps)
        self._seeds_by_reset = _reset_takes_seed(env)
        self._steps = 0

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        keywords = {} if options is None else {"options": options}
        if seed is not None and self._seeds_by_reset:
            keywords["seed"] = seed
        elif seed is not None:
            seeded = next((layer for layer in _layers(self.env) if hasattr(layer, "seed")), None)
            if seeded is not None and callable(seeded.seed):
                seeded.seed(seed)
        self._steps = 0
        result = self.env.reset(**keywords)
        return result if self._has_info(result) else (result, {})

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        self._steps += 1
        if len(result) == 5:
            return result
        if len(result) != 4:
            raise InputError(f"step must return four or five values, not {len(result)}")
        obs, reward, done, info = result
        info = info or {}
        # PARL's own CompatWrapper ends an episode at the limit without gym's note of it.
        at_limit = self._max_episode_steps is not None and self._steps >= self._max_episode_steps
        truncated = bool(done and info.get("TimeLimit.truncated", at_limit))
        return obs, reward, bool(done) and not truncated, truncated, info

    def render(self) -> Any:
        mode = self.render_mode or getattr(self.unwrapped, "render_mode", None)
        if mode and (render := render_with_mode(self)):
            return render(mode=mode)
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _has_info(self, result: Any) -> bool:
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            return False
        space = self.observation_space
        if isinstance(space, spaces.Tuple) and len(space) == 2:  # an observation can look the same
            return not (isinstance(space[1], spaces.Dict) and set(space[1]) == set(result[1]))
        return True


def render_with_mode(env: Any) -> Callable[..., Any] | None:
    """The outermost `render` that takes a `mode`, as in gym 0.21."""
    for layer in _layers(env):
        if hasattr(layer, "render") and "mode" in inspect.signature(layer.render).parameters:
            return layer.render
    return render_with_mode(layer.env) if isinstance(layer, LegacyEnv) else None


def _layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and no further than one that has been adapted."""
    yield env
    while not isinstance(env, LegacyEnv) and hasattr(getattr(env, "env", None), "reset"):
        env = env.env
        yield env


def _reset_takes_seed(env: Any) -> bool:
    """The first `reset` that does more than pass its keywords on decides."""
    for layer in _layers(env):
        parameters = inspect.signature(layer.reset).parameters
        if "seed" in parameters or all(p.kind is not p.VAR_KEYWORD for p in parameters.values()):
            return "seed" in parameters
    return isinstance(env, gymnasium.Env) or not hasattr(layer, "seed")


def _convert(space: Any) -> spaces.Space:
    if isinstance(space, spaces.Space):
        return space
    kinds = {kind.__name__ for kind in type(space).__mro__}  # by name, so gym is never imported
    if "Discrete" in kinds:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if "Box" in kinds:
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if "MultiDiscrete" in kinds:
        return spaces.MultiDiscrete(space.nvec)
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(space.n)
    if "Tuple" in kinds:
        return spaces.Tuple(map(_convert, space.spaces))
    if "Dict" in kinds:
        return spaces.Dict({key: _convert(part) for key, part in space.spaces.items()})
    raise InputError(
        f"a {type(space).__name__} cannot be used as a space; give the environment a Box, "
        "Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of them"
    )


def _lend_gym_old_numpy_names() -> None:
    """gym 0.26 uses two aliases that NumPy 2 dropped. Only gym's modules get them back."""
    for name in _GYM_MODULES_OF_NUMPY_1:
        if module := sys.modules.get(name):
            names = {**vars(np), "bool8": np.bool_, "float_": np.float64}
            vars(module)["np"] = SimpleNamespace(**names)
