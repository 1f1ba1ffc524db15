"""C51's range, which release 0.1 took from the preset and did not store with the weights."""

from collections.abc import Mapping
from typing import Any

FIXED_RANGES = "fixed ranges"  # marks the presets of a sweep that began then
_WITHOUT_RANGE = "auto", "dqn", "double", "per", "qrdqn", "iqn", "munchausen", "pqn", "cql"


def range_for(weights: Mapping[str, Any], settings: Any, alg: Any) -> tuple[float, ...]:
    """Empty unless they are of that release. Later ones name their layers."""
    if settings is None or "parl_dqn.layers" in weights:
        return ()
    return _of_preset(settings.preset or "", alg.gamma, settings.clip_rewards)


def kept_range(by_algorithm: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, float]:
    """What a new run of such a sweep adds to its settings."""
    if FIXED_RANGES not in by_algorithm or values["algo"] in _WITHOUT_RANGE:
        return {}
    ends = _of_preset(values["preset"] or "", values["gamma"], values["clip_rewards"])
    return {name: end for name, end in zip(("v_min", "v_max"), ends) if values[name] is None}


def _of_preset(preset: str, gamma: float, clipped: bool) -> tuple[float, ...]:
    def steady(limit: int) -> float:
        """The return of 1 a step. A time limit is bootstrapped through, so it bounds no sum."""
        return round(1 / (1 - gamma), 3) if gamma < 1 else limit

    ranges = {
        "CartPole": (0, steady(500)),
        "Acrobot": (-steady(500), 0),
        "MountainCar": (-steady(200), 0),
        "FrozenLake": (0, 1),
        "Taxi": (-steady(200), 20),  # the action mask rules out the moves that cost 10
        "LunarLander": (-200, 200),  # a crash or a landing is 100, and the shaping about as much
        "minigrid": (0, 1),
        **dict.fromkeys(("game", "tictactoe", "connect"), (-1, 1)),
        "flappy": (-5, 0.15 * steady(1000)),  # 0.1 a step, and 1 for a pipe every 37
        "minatar": (-1 if clipped else 0, 25),
    }
    return ranges.get(preset.partition("-")[0], (-10, 10) if clipped else ())
