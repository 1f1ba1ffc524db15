"""The interface that PARL's hand-written loops expect, over any environment."""

import copy
import re
import sys
from typing import Any

import gymnasium

from parl_dqn._common.errors import InputError
from parl_dqn.env.layers import wrapper_attribute
from parl_dqn.env.legacy import render_with_mode
from parl_dqn.env.make import as_env


def is_gym_version_ge(compare_version: str) -> bool:
    """Compares with gym's version if the program has imported gym, and otherwise Gymnasium's."""
    in_use = sys.modules.get("gym") or gymnasium
    return _release(in_use.__version__) >= _release(compare_version)


def _release(version: str) -> list[int]:
    return [*map(int, re.findall(r"\d+", version)), 0, 0][:3]


class CompatWrapper(gymnasium.Wrapper):
    """`obs = reset()` and `obs, reward, done, info = step(action)`.

    When time runs out, `done` and `info["TimeLimit.truncated"]` are both true.
    """

    four_value_step = True

    def __init__(self, env: Any) -> None:
        env = as_env(env)
        if not isinstance(env, gymnasium.Env):
            raise InputError("CompatWrapper takes a single environment, not a vector environment")
        super().__init__(env)
        self._next_seed: int | None = None
        if isinstance(env.action_space, gymnasium.spaces.Discrete):
            self.action_space = copy.copy(env.action_space)
            # PARL's agents assert that it is an int, and Gymnasium's is a NumPy integer.
            vars(self.action_space)["n"] = int(env.action_space.n)

    def seed(self, random_seed: int | None = None) -> None:
        """Seeds the next reset. Later episodes follow from it, each with a start of its own."""
        self._next_seed = random_seed

    def reset(self, **kwargs: Any) -> Any:
        obs, _ = self.env.reset(**{"seed": self._next_seed, **kwargs})
        self._next_seed = None
        return obs

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        info = {**info, "TimeLimit.truncated": bool(truncated and not terminated)}
        return obs, reward, bool(terminated or truncated), info

    def render(self, mode: str | None = None, **options: Any) -> Any:
        """As in gym 0.21, each call may name its mode."""
        if mode is None and not options:
            return self.env.render()
        if render := render_with_mode(self.env):
            return render(mode=mode or "human", **options)
        base, own = self.env.unwrapped, self.env.unwrapped.render_mode
        modes = set(base.metadata.get("render_modes", ()))
        if hasattr(base, "ale") and own != "human":  # its window is opened when it is made
            modes.discard("human")
        if mode not in modes:
            raise InputError(f"this environment renders as {sorted(modes)}, not as {mode!r}")
        base.render_mode = mode
        try:
            return base.render(**options)
        finally:
            base.render_mode = own

    def __getattr__(self, name: str) -> Any:
        """As in gym, a wrapper shows the attributes of what it wraps."""
        if name != "env" and not name.startswith("__"):
            value = wrapper_attribute(self.env, name)
            if value is not None:
                return value
            return getattr(self.env.unwrapped, name)
        raise AttributeError(name)
