"""PARL's `wrap_deepmind`, over Gymnasium's wrappers. Importing this registers the Atari ids."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from parl_dqn._common.errors import InputError, import_extra, one_of, whole_number
from parl_dqn.env.compat_wrappers import CompatWrapper
from parl_dqn.env.make import as_env

import_extra("ale_py", "atari")

__all__ = ["wrap_deepmind"]


def wrap_deepmind(
    env: Any,
    dim: int = 84,
    framestack: bool = True,
    obs_format: str = "NHWC",
    test: bool = False,
    test_episodes: int = 3,
) -> CompatWrapper:
    """Grey `dim` x `dim` frames, four to a stack; rewards as signs; an episode for each life.

    A game's raw score is in `info["episode"]["r"]` when it ends. With `test`, `get_real_done()`
    turns true at the reset after every `test_episodes` games, and `get_eval_rewards()` lists them.
    """
    one_of("obs_format", obs_format, ("NHWC", "NCHW"))
    env = as_env(env)
    if not hasattr(env.unwrapped, "ale"):
        raise InputError(f"wrap_deepmind takes an Atari game from gymnasium.make, not {env}")
    import_extra("cv2", "atari")
    frame_skip = 4 if env.unwrapped._frameskip == 1 else 1  # most ids skip frames by themselves
    env = wrappers.AtariPreprocessing(env, 30, frame_skip, whole_number("dim", dim))
    env = _EpisodeForEachLife(wrappers.RecordEpisodeStatistics(env))
    env = wrappers.TransformReward(env, lambda reward: float(np.sign(float(reward))))
    if framestack:
        env = wrappers.FrameStackObservation(env, 4)
    if framestack and obs_format == "NHWC":
        space = gymnasium.spaces.Box(0, 255, (dim, dim, 4), np.uint8)
        env = wrappers.TransformObservation(env, lambda stack: np.stack(stack, axis=-1), space)
    if test:
        env = _ScoreKeeper(env, whole_number("test_episodes", test_episodes))
    return CompatWrapper(env)


class _EpisodeForEachLife(gymnasium.Wrapper):
    """After a lost life, an unseeded reset goes on with the same game. A life opens by firing."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._ale = env.unwrapped.ale
        can_fire = env.unwrapped.get_action_meanings()[1] == "FIRE"
        self._opening = [0, 1] if can_fire else [0]
        self._between_lives = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None or not self._between_lives:
            self.env.reset(seed=seed, options=options)
        self._between_lives = False
        for action in self._opening:
            obs, _, terminated, truncated, info = self.env.step(action)
            if terminated or truncated:
                obs, start = self.env.reset(options=options)
                return obs, {**info, **start}  # keeps the score of the game that just ended
        return obs, info

    def step(self, action: Any) -> Any:
        lives = self._ale.lives()
        obs, reward, terminated, truncated, info = self.env.step(action)
        # Some games run on for a few frames with no life left.
        self._between_lives = 0 < self._ale.lives() < lives and not (terminated or truncated)
        return obs, reward, terminated or self._between_lives, truncated, info


class _ScoreKeeper(gymnasium.Wrapper):
    def __init__(self, env: Any, games: int) -> None:
        super().__init__(env)
        self._games = games
        self._scores: list[float] = []
        self._round: list[float] | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._note(info)
        self._round = None
        if len(self._scores) >= self._games:
            self._round, self._scores = self._scores[-self._games :], []
        return obs, info

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._note(result[-1])
        return result

    def get_real_done(self) -> bool:
        return self._round is not None

    def get_eval_rewards(self) -> list[float] | None:
        return self._round

    def _note(self, info: dict[str, Any]) -> None:
        if "episode" in info:
            self._scores.append(float(info["episode"]["r"]))
