"""The wrappers that an environment needs, for its observations to be those that an export takes."""

import gymnasium
from gymnasium import wrappers

from parl_dqn.env.layers import layers_of, single_env_in
from parl_dqn.env.make import is_atari_game
from parl_dqn.env.task import Task

_HARMLESS = (
    *(wrappers.PassiveEnvChecker, wrappers.OrderEnforcing, wrappers.TimeLimit, wrappers.Autoreset),
    *(wrappers.RecordEpisodeStatistics, wrappers.RecordVideo, wrappers.RenderCollection),
    *(gymnasium.RewardWrapper, wrappers.NormalizeReward),
)


def wrappers_before(task: Task, normalizes: bool) -> list[str]:
    """From the inside out. With `normalizes`, the export does NormalizeObservation's work."""
    env = single_env_in(task.env) or task.env
    harmless = (*_HARMLESS, wrappers.NormalizeObservation) if normalizes else _HARMLESS
    names = [
        type(layer).__name__
        for layer in reversed(layers_of(env))
        if isinstance(layer, gymnasium.Wrapper | gymnasium.vector.VectorWrapper)
        and not isinstance(layer, harmless)
        and (not type(layer).__module__.startswith("parl_dqn.") or hasattr(layer, "stack_size"))
    ]
    compiled_game = is_atari_game(env) and not hasattr(env.unwrapped, "ale")
    return ["AtariPreprocessing", "FrameStackObservation"] * compiled_game + names
