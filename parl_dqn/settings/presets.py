"""Tuned settings by environment, and how they combine with a user's own."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from parl_dqn._common.errors import InputError, suggestion
from parl_dqn.env.games import pettingzoo_name
from parl_dqn.env.make import full_atari_id, id_of, is_atari, is_env_object, stack_size
from parl_dqn.settings.algorithm_presets import (
    AUTO,
    BY_ALGORITHM,
    OVERLAYS,
    algorithm_additions,
    overlays_for,
)
from parl_dqn.settings.inherited import inherited
from parl_dqn.settings.schema import ALGORITHMS, PARTS, Settings, validate

# Those that beat the defaults do so from this start, which has none of their scaling.
_PLAIN: dict[str, Any] = {
    "algo": "double",
    "gamma": 0.99,
    "n_step": 3,
    "loss": "huber",
    "lr": 5e-4,
    "lr_end": None,
    "max_grad_norm": 10.0,
    "sync_every": 100,
    "epsilon_end": 0.02,
    "epsilon_decay_steps": 10_000,
    "batch_size": 64,
    "layer_norm": False,
    "normalize_obs": False,
    "scale_values": False,
    "boards": False,
}

_ATARI: dict[str, Any] = {
    **_PLAIN,
    "history": 4,
    "clip_rewards": True,
    "terminal_on_life_loss": True,
    "log_every": 5000,
    "checkpoint_seconds": 900,
}

_TAXI: dict[str, Any] = {
    **_PLAIN,
    "steps": 80_000,
    "hidden": (64,),
    "gamma": 0.95,
    "n_step": 1,
    "loss": "mse",
    "batch_size": 32,
    "lr": 3e-3,
    "lr_end": 1e-4,
    "sync_every": 50,
    "epsilon_end": 0.2,
    "eval_every": 20_000,
    "eval_episodes": 100,
}

_MINATAR = {"steps": 200_000, "eval_every": 25_000, "eval_episodes": 30, "log_every": 5000}
_MINATAR_GAMES: dict[str, dict[str, Any]] = {
    "asterix": {},
    "breakout": {"steps": 100_000},
    "freeway": {"eval_every": 50_000, "eval_episodes": 5},  # an episode has 2,500 steps
    "seaquest": {},
    "spaceinvaders": {},
}

_GAME: dict[str, Any] = {
    **_PLAIN,
    "n_step": 1,  # a longer return would take in the other player's random moves
    "loss": "mse",
    "lr": 1e-3,
    "lr_end": 5e-5,
    "epsilon_end": 0.2,  # a player must also know the positions that good play avoids
    "eval_every": 20_000,
    "eval_episodes": 200,
    "log_every": 5000,
}
_GAMES: dict[str, dict[str, Any]] = {
    "tictactoe": {"steps": 150_000, "model": "mlp", "epsilon_end": 0.5},
    "connect-four": {
        "steps": 1_000_000,
        "num_envs": 16,
        "convs": ((32, 4, 1), (32, 2, 1)),
        "hidden": (128,),
        "center_images": False,
        "learn_every": 8,
        "memory_size": 200_000,
        "epsilon_end": 0.15,
        "epsilon_decay_steps": 100_000,
        "eval_every": 100_000,
        "log_every": 20_000,
    },
}

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "CartPole-v1": {
        **_PLAIN,
        # How soon a seed gets there varies widely, so the run goes on until it has.
        "steps": 100_000,
        "stop_return": 500,
        "eval_episodes": 20,
        "hidden": (64, 64),
        "gamma": 0.995,
        # A fall is some 30 steps in the making, and with Huber its rare, large errors count less.
        "n_step": 30,
        "loss": "mse",
        "lr": 4e-3,
        "lr_end": 1e-4,
        "lr_decay_steps": 100_000,
        "sync_every": 20,
        "epsilon_end": 0.15,
        "epsilon_decay_steps": 4000,
        "eval_every": 2500,
    },
    "Acrobot-v1": {
        **_PLAIN,
        "steps": 100_000,
        "hidden": (128, 128, 128),
        "n_step": 1,
        "loss": "mse",
        "lr": 1e-3,
        "lr_end": 1e-5,
        "learn_every": 2,
        "sync_every": 20,
        "epsilon_end": 0.01,
        "epsilon_decay_steps": 2000,
        "eval_every": 10_000,
        "eval_episodes": 30,
    },
    "MountainCar-v0": {
        **_PLAIN,
        "steps": 120_000,
        "hidden": (64, 64, 64),
        "n_step": 5,
        "loss": "mse",
        # Velocities stay below 0.07, so their weights have far to grow.
        "lr": 5e-3,
        "lr_end": 5e-5,
        "sync_every": 50,
        "memory_size": 120_000,
        # Random actions cancel out. A greedy policy that changes every 32 steps rocks the car.
        "learn_every": 32,
        "updates_per_learn": 8,
        "epsilon_end": 0.01,
        "epsilon_decay_steps": 1000,
        "eval_every": 10_000,
        "eval_episodes": 30,
    },
    "LunarLander-v3": {"steps": 300_000, "eval_every": 25_000, "eval_episodes": 20},
    "FrozenLake-v1": {
        **_PLAIN,
        "steps": 30_000,
        "hidden": (32,),
        "n_step": 1,  # a longer return would blame an action for the random ones after it
        "loss": "mse",
        "batch_size": 128,
        "lr": 2e-3,
        "lr_end": 5e-5,
        "sync_every": 50,
        "epsilon_end": 0.2,
        "eval_every": 10_000,
        "eval_episodes": 200,  # the ice makes a few episodes say little
    },
    "Taxi-v3": _TAXI,  # its id in older releases of Gymnasium
    "Taxi-v4": _TAXI,
    "atari": {
        **_ATARI,
        "steps": 1_000_000,
        "dueling": True,
        "algo": "per",
        "convs": ((16, 4, 4), (32, 3, 2), (32, 4, 2)),
        "hidden": (256,),
        "n_step": 5,
        "lr": 1e-3,
        "lr_end": 1e-4,
        "lr_decay_steps": 1_000_000,  # also in a shorter run, which a quick fall would stall
        "adam_epsilon": 1.5e-4,
        "batch_size": 64,
        "learn_every": 8,
        "memory_size": 200_000,
        "warmup_steps": 5000,
        "sync_every": 100,
        "epsilon_end": 0.01,
        "epsilon_decay_steps": 20_000,
        "eval_every": 100_000,
        "eval_episodes": 10,
        "eval_epsilon": 0.001,
    },
    # Mnih et al. (2015). Their 50 million steps take weeks on a CPU.
    "nature": {
        **_ATARI,
        "steps": 50_000_000,
        "algo": "dqn",
        "sticky_actions": 0.0,
        "center_images": False,
        "batch_size": 32,
        "n_step": 1,
        "optimizer": "rmsprop",
        "lr": 2.5e-4,
        "max_grad_norm": None,
        "memory_size": 1_000_000,
        "warmup_steps": 50_000,
        "sync_every": 2500,  # updates, so 10,000 steps
        "epsilon_end": 0.1,
        "epsilon_decay_steps": 1_000_000,
        "eval_every": 250_000,
        "eval_episodes": 30,
        "eval_epsilon": 0.05,
        "eval_max_steps": 4500,  # five minutes of play
    },
    "minatar": _MINATAR,
    **{f"minatar-{game}": {**_MINATAR, **changes} for game, changes in _MINATAR_GAMES.items()},
    "game": _GAME,
    **{name: {**_GAME, **changes} for name, changes in _GAMES.items()},
    # The particle worlds of mpe2, whose episodes have 25 steps.
    "mpe": {
        "steps": 400_000,
        "gamma": 0.9,
        "eval_every": 25_000,
        "eval_episodes": 40,
        "log_every": 5000,
    },
    # Its images hold numbers up to 10, but declare bounds of 255.
    "minigrid": {
        **_PLAIN,
        "steps": 50_000,
        "normalize_obs": True,
        "gamma": 0.95,
        "sync_every": 200,
        "epsilon_end": 0.05,
        "epsilon_decay_steps": 30_000,
        "eval_every": 10_000,
        "eval_episodes": 20,
    },
    # Only by its name, since it changes what the environment shows: 12 numbers, and no lidar.
    "flappy-bird": {
        "env_args": {"use_lidar": False},
        "steps": 400_000,
        "eval_every": 50_000,
        "eval_episodes": 8,
        "eval_max_steps": 5000,  # a good bird flies for ever
        "log_every": 5000,
        "log_info": ("score",),
    },
}


class Preset(NamedTuple):
    values: dict[str, Any]  # of every setting
    by_algorithm: dict[str, dict[str, Any]]


def current_preset(name: str) -> Preset:
    by_algorithm = BY_ALGORITHM.get(name) or BY_ALGORITHM.get(name.partition("-")[0], {})
    overlays = {key: {**values, **by_algorithm.get(key, {})} for key, values in OVERLAYS.items()}
    own = PRESETS.get(name, {})
    overlays["auto"] = {key: value for key, value in AUTO.items() if key not in own}
    return Preset({**dict(Settings()), **own}, {**by_algorithm, **overlays})


def usual_values(settings: Settings) -> dict[str, Any]:
    """Those of today's preset for a run like this."""
    values, by_algorithm = current_preset(settings.preset or "default")
    return _overlaid(values, by_algorithm, dict(settings))


def _overlaid(
    base: dict[str, Any], by_algorithm: Mapping[str, Any], values: Mapping[str, Any]
) -> dict[str, Any]:
    for name in overlays_for(values):
        base = {**base, **by_algorithm.get(name, {})}
    return base


def resolve(given: Mapping[str, Any], preset: Preset | None = None) -> Settings:
    """The defaults, then the preset, then what was given. `preset` stands in for today's."""
    own = validate(given)
    chosen = {name: getattr(own, name) for name in own.model_fields_set}
    earlier = inherited(own)
    env = earlier.get("env") if own.env is None else own.env
    if isinstance(env, str):
        unskip = {**dict(own), **(preset.values if preset else {}), **earlier, **chosen}[
            "unskip_atari"
        ]
        env = full_atari_id(env, unskip)
    name = preset_name(own.model_copy(update={"env": env}))
    base, by_algorithm = preset or current_preset(name)
    base = _overlaid(base, by_algorithm, {**dict(own), **base, **earlier, **chosen})
    if is_env_object(env):  # it is taken as it is
        _require_preprocessed(env)
        base = {**base, "num_envs": 1, "history": 1, "wrappers": (), "env_args": {}}
    if is_atari(env) and own.env_args.get("obs_type") == "ram":
        base = {**base, "convs": None, "hidden": (256, 256), "normalize_obs": True}
    base = {**base, **earlier}
    values = {**dict(own), **base, **chosen, "env": env, "preset": name}
    values["env_args"] = {**base.get("env_args", {}), **own.env_args}
    another_task = own.env_args or own.wrappers or own.init_from or not isinstance(env, str)
    if "steps" in chosen or another_task:
        values["stop_return"] = own.stop_return
    if own.tau < 1:  # a soft sync on a hard sync's period would barely move the target
        values["sync_every"] = chosen.get("sync_every", 1)
    # A preset's network says nothing of a user's.
    if own.model not in PARTS["model"] and not earlier:
        values.update(dueling=own.dueling, hidden=own.hidden, convs=own.convs)
    if "lr" in chosen and "lr_end" not in chosen and values["lr_end"]:
        values["lr_end"] *= own.lr / base["lr"]  # the preset's fall, in proportion
    if values["lr_end"] is not None and values["lr_decay_steps"] is None:
        # Written out, so that extending the run does not bend the schedule.
        values["lr_decay_steps"] = values["steps"]
    if "horizons" in chosen and own.horizons:
        values.update(gamma=own.gamma, n_step=own.n_step)
    values.update(algorithm_additions(values, {**earlier, **chosen}, by_algorithm))
    by_class = values["replay"] == "auto" and values["algo"] not in set(ALGORITHMS) - {"per"}
    if "beta_steps" in base and (by_class or values["replay"] in ("proportional", "rank")):
        values["beta_steps"] = values["beta_steps"] or values["steps"]  # as lr_decay_steps is
    if (own.init_from or own.dataset) and "epsilon_start" not in chosen:
        values["epsilon_start"] = values["epsilon_end"]
    # What was chosen stays known, for the notices of settings without effect.
    return Settings.model_construct(set(chosen), **dict(validate(values)))


class PresetFound(InputError):
    """What a class or a function makes, such as a game, shows only once it has made one."""

    def __str__(self) -> str:
        return (
            f"the defaults are for one player; for this environment, set preset to {self.args[0]}"
        )


def with_preset(work: Callable[[Mapping[str, Any]], Any], given: Mapping[str, Any]) -> Any:
    """`work` builds an agent from the given settings, before it changes anything."""
    try:
        return work(given)
    except PresetFound as found:
        return work({**given, "preset": found.args[0]})


def game_preset(name: str) -> str:
    return next((key for key in _GAMES if key.replace("-", "_") in name), "game")


def _require_preprocessed(env: Any) -> None:
    if is_atari(env_id := id_of(env)) and not stack_size(env):
        raise InputError(f"pass the id {env_id!r}, not the bare game, to get it preprocessed")


def preset_name(settings: Settings) -> str:
    if settings.preset is not None:
        names = {name.lower(): name for name in PRESETS}
        if settings.preset.lower() not in names:
            hint = suggestion(settings.preset, PRESETS) or f"; there are {', '.join(PRESETS)}"
            raise InputError(f"unknown preset {settings.preset}{hint}")
        return names[settings.preset.lower()]
    env_id = id_of(settings.env) or ""
    place, _, name = env_id.rpartition(":")
    if game := pettingzoo_name(settings.env):
        return game_preset(game)
    if is_atari(name):
        return "atari"
    if name.startswith("MinAtar/"):
        own = f"minatar-{name.removeprefix('MinAtar/').partition('-')[0].lower()}"
        return own if own in PRESETS else "minatar"
    if name.startswith("MiniGrid-") and settings.wrappers:  # without one, it cannot be learnt
        return "minigrid"
    if not place:  # Gymnasium takes an id without a version for the newest
        name = max((key for key in PRESETS if key.startswith(f"{name}-v")), default=name)
    return name if name in PRESETS else "default"
