"""Atari games with the standard preprocessing, which is ale-py's and Gymnasium's, not ours."""

from typing import Any

import gymnasium
import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium import wrappers

_MAX_FRAMES = 108_000  # half an hour of play
_NOOP_MAX = 30


class _CompiledGame(gymnasium.Env):
    """One game on ale-py's C++ vector environment, which is faster than Gymnasium's wrappers.

    Each has a thread of its own, so several games step in parallel after `begin_step`.
    """

    def __init__(self, game: str, **options: Any) -> None:
        self._emulator = AtariVectorEnv(game, 1, **options)
        self.stack_size = options["stack_num"]
        self.observation_space = self._emulator.single_observation_space
        self.action_space = self._emulator.single_action_space
        self._max_episode_steps = _MAX_FRAMES // options["frameskip"]
        self._stepping = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if self._stepping:  # begun, and then broken off
            self.step(0)
        obs, info = self._emulator.reset(seed=seed)
        return obs[0], _only(info)

    def begin_step(self, action: Any) -> None:
        """The next `step` returns the result."""
        self._emulator.send(np.array([action]))
        self._stepping = True

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._stepping:
            self.begin_step(action)
        self._stepping = False
        obs, reward, terminated, truncated, info = self._emulator.recv()
        return obs[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), _only(info)


def _only(info: dict[str, np.ndarray]) -> dict[str, Any]:
    return {key: values[0].item() for key, values in info.items()}


def make_atari(
    env_id: str,
    sticky_actions: float | None = None,
    action_repeat: int = 4,
    history: int = 4,
    render_mode: str | None = None,
    max_episode_steps: int | None = None,
    **game_options: Any,
) -> gymnasium.Env:
    """Stacks of 84x84 grey frames, with raw rewards and whole games.

    The id's own frame skip is replaced by `action_repeat`, not multiplied by it. With
    `obs_type="ram"`, an observation is the stack of the console's 128 bytes, as one vector.
    """
    if max_episode_steps is not None:  # Gymnasium would count the emulator's frames
        game = make_atari(
            env_id, sticky_actions, action_repeat, history, render_mode, **game_options
        )
        return wrappers.TimeLimit(game, max_episode_steps)
    registered = gymnasium.spec(env_id.removeprefix("ale_py:")).kwargs
    if sticky_actions is None:
        sticky_actions = registered["repeat_action_probability"]
    if render_mode is None and not game_options:
        return _CompiledGame(
            registered["game"],
            repeat_action_probability=sticky_actions,
            frameskip=action_repeat,
            maxpool=action_repeat > 1,
            stack_num=history,
            noop_max=_NOOP_MAX,
            reward_clipping=False,
            use_fire_reset=False,
            max_num_frames_per_episode=_MAX_FRAMES,
        )
    # The C++ environment neither renders nor takes a game's modes.
    options = {"repeat_action_probability": sticky_actions, **game_options}
    ram = options.get("obs_type") == "ram"
    options["frameskip"] = game_options.get("frameskip", action_repeat if ram else 1)
    env: gymnasium.Env = gymnasium.make(env_id, render_mode=render_mode, **options)
    env = env if ram else wrappers.AtariPreprocessing(env, _NOOP_MAX, action_repeat)
    env = wrappers.FrameStackObservation(env, history, padding_type="zero")
    env = wrappers.FlattenObservation(env) if ram else env
    return wrappers.TimeLimit(env, _MAX_FRAMES // action_repeat)
