"""Settings and a sweep's kept presets, from the versions before 3."""

from collections.abc import Callable
from typing import Any

from parl_dqn.migrations.ranges import FIXED_RANGES

Values = dict[str, Any]

# What version 1 did, which had none of these settings.
_VERSION_1 = {"reward_scale": 1.0, "center_images": False, "adam_epsilon": 1e-8, "q_lambda": 0.65}
_VERSION_2 = {"horizons": [], "hold_steps": 1, "scale_values": False, "boards": False}
_VERSION_2 |= {"layer_norm": False, "normalize_obs": False, "show_rewards": False}
_ALPHA = {"alpha": 1.0}  # CQL's, whatever the data
# Version 2 had one setting, `rules: 1`, for these.
_FIRST_RULES = {"image_parts": False, "vectorization": "sync", "unskip_atari": False}
_FIRST_SAMPLERS = {
    "proportional": {"max_error": 1.0, "beta_increment": 0.001},
    "rank": {"beta_increment": 0.001},
}
_OF_THE_MACHINE = "device", "threads", "actors", "ray_address", "visualdl"
_GIVEN_AGAIN = "env", "env_args", "wrappers", "algo_args", "model_args", "replay_args"
_OF_AN_ALGORITHM = (
    *("double", "dueling", "noisy", "replay", "n_step", "loss", "lr", "lr_end", "hidden"),
    *("learn_every", "sync_every", "epsilon_start", "epsilon_end", "v_min", "v_max"),
)


def upgrade_settings(values: Values, version: int, with_dates: Callable[[], Values]) -> Values:
    """`with_dates` reads the file again, and takes a bare 2020-01-02 for a date, as they did."""
    if version >= 3:
        return values
    values = _explicit(values | {k: v for k, v in with_dates().items() if k in values}, version)
    arguments = values.get("env_args")
    if isinstance(arguments, dict) and arguments.get("max_episode_steps", 0) is None:
        del arguments["max_episode_steps"]  # it stood for the id's own limit
    if values.get("algo") == "cql":
        values["algo_args"] = _ALPHA | (values.get("algo_args") or {})
    return values | _first_sampler(values)


def upgrade_presets(presets: Values, version: int, today: Callable[[str], Any]) -> Values:
    """`today` gives the present preset of a name, which has the values for PQN: that came later."""
    for name, preset in presets.items() if version < 3 else ():
        preset["values"], additions = _explicit(preset["values"], version), preset["by_algorithm"]
        additions["rollouts"] = additions.pop("pqn", None) or today(name).by_algorithm["rollouts"]
        additions["auto"], additions[FIXED_RANGES] = today(name).by_algorithm["auto"], {}
        additions.setdefault("cql", {})["algo_args"] = _ALPHA
        if not preset["values"].get("image_parts", True):
            for algo in ("per", "rainbow"):
                additions.setdefault(algo, {})["replay_args"] = _FIRST_SAMPLERS["proportional"]
    return presets


def presets_of_runs(runs: list[Values], today: Callable[[str], Any]) -> Values:
    """For a sweep of version 1, which kept no presets. A new variant gets no other's additions."""
    presets: Values = {}
    for run in sorted(runs, key=lambda run: run["algo"] not in ("dqn", "double", "per")):
        values, additions = today(name := run["preset"] or "default")
        plain = run["algo"] in ("dqn", "double", "per")
        from_today = (*_OF_THE_MACHINE, *_GIVEN_AGAIN, *(() if plain else _OF_AN_ALGORITHM))
        base = run | {key: values[key] for key in from_today}
        del base["beta_steps"]
        kept = presets.setdefault(
            name, {"values": base, "by_algorithm": {"rollouts": additions["rollouts"]}}
        )
        own = {key: run[key] for key in (*_OF_AN_ALGORITHM, "replay_args")}
        kept["by_algorithm"].setdefault(run["algo"], own)
    return presets


def _explicit(values: Values, version: int) -> Values:
    values = _VERSION_1 | {"rules": 1} | values if version == 1 else dict(values)
    values = _VERSION_2 | values
    return _FIRST_RULES | values if values.pop("rules", 2) == 1 else values


def _first_sampler(values: Values) -> Values:
    """A checkpoint has these too, also for a user's class that turns out to be prioritized."""
    replay = values.get("replay", "auto")
    if replay == "auto" and values.get("algo") in ("per", "rainbow"):
        replay = "proportional"
    if values.get("image_parts", True) or replay not in _FIRST_SAMPLERS:
        return {}
    return {"replay_args": _FIRST_SAMPLERS[replay] | (values.get("replay_args") or {})}
