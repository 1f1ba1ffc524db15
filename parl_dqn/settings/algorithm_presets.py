"""What the choice of algorithm, or of actors, adds to an environment's preset."""

from collections.abc import Mapping
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn.settings.schema import ALGORITHMS, Settings

RAINBOW = {"double": True, "dueling": True, "noisy": True, "replay": "proportional"}
_RAINBOW_LEAST_N_STEP = 3
_APEX_EPSILON = 0.4  # of the actor that explores most
_CATEGORICAL = ("c51", "rainbow")
_QUANTILE = ("qrdqn", "iqn")
_DISTRIBUTIONAL = (*_CATEGORICAL, *_QUANTILE)
# Where a preset, which is tuned for Double DQN, does not serve an algorithm.
BY_ALGORITHM: dict[str, dict[str, dict[str, Any]]] = {
    # These presets count on MSE to weigh a rare end heavily; a quantile loss has a bounded slope.
    "CartPole-v1": {algo: {"lr": 1e-2, "n_step": 10} for algo in _QUANTILE},
    "Acrobot-v1": {
        **{algo: {"n_step": 5} for algo in _QUANTILE},
        # On the deep network, or with short returns, its noise often never finds the goal.
        "rainbow": {"hidden": (256,), "n_step": 5, "lr": 3e-3, "learn_every": 4, "sync_every": 50},
    },
}


def algorithm_additions(
    values: Mapping[str, Any], chosen: Mapping[str, Any], by_algorithm: Mapping[str, Any]
) -> dict[str, Any]:
    """What the algorithm in `values` needs changed in them, but for what the user has `chosen`."""
    algo, added = values["algo"], dict[str, Any]()
    if algo == "rainbow":
        added.update(RAINBOW, n_step=max(values["n_step"], _RAINBOW_LEAST_N_STEP))
    added.update(by_algorithm.get(algo, {}))
    if algo in _DISTRIBUTIONAL:
        if chosen.get("loss") == "mse":
            raise InputError(
                f"loss mse compares single values, but {algo} compares distributions by a loss "
                "of its own; leave loss out"
            )
        added["loss"] = Settings.model_fields["loss"].default
    if values["actors"] > 1:
        added["epsilon_end"] = _APEX_EPSILON
    if chosen.get("noisy", added.get("noisy", values["noisy"])):
        added.update(epsilon_start=chosen.get("epsilon_end", 0.0), epsilon_end=0.0)
    if algo in _CATEGORICAL or algo not in ALGORITHMS:  # a user's class may be a C51
        ends = _value_range(values["preset"] or "", values["gamma"], values["clip_rewards"])
        added.update({k: end for k, end in zip(("v_min", "v_max"), ends) if values[k] is None})
    added = {name: new for name, new in added.items() if name not in chosen}
    if values["actors"] and added.get("replay", values["replay"]) == "auto":
        added["replay"] = "proportional"
    return added


def _value_range(preset: str, gamma: float, clipped: bool) -> tuple[float, ...]:
    """Where a task's discounted returns lie, going by its rewards; nothing if it is unknown."""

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
        "flappy": (-5, 0.15 * steady(1000)),  # 0.1 a step, and 1 for a pipe every 37
        "minatar": (-1 if clipped else 0, 25),
    }
    return ranges.get(preset.partition("-")[0], (-10, 10) if clipped else ())
