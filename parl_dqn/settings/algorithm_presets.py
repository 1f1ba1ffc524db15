"""What an algorithm, actors, a dataset or a recurrent model add to an environment's preset."""

from collections.abc import Mapping
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.stateful import takes_state
from parl_dqn.migrations.ranges import kept_range
from parl_dqn.settings.schema import ALGORITHMS, PARTS
from parl_dqn.settings.user_classes import find_class

AUTO: dict[str, Any] = {"horizons": (0.8, 0.95, 0.99, 0.998), "hold_steps": 100}
RAINBOW = {"double": True, "dueling": True, "noisy": True, "replay": "proportional"}
_RAINBOW_LEAST_N_STEP = 3
_APEX_EPSILON = 0.4  # of the actor that explores most
_QUANTILE = ("qrdqn", "iqn")
DISTRIBUTIONAL = ("c51", "rainbow", *_QUANTILE)
# It has another cadence altogether, so these go over any preset, and then BY_ALGORITHM's.
PQN: dict[str, Any] = {
    "steps": 500_000,
    "num_envs": 32,
    "layer_norm": True,
    "dueling": False,
    "scale_values": False,
    "max_grad_norm": 10.0,
    "gamma": 0.99,
    "loss": "mse",
    "lr": 1e-3,
    "lr_end": 5e-5,  # not 0, so that a run that is extended still learns
    "lr_decay_steps": None,
    "warmup_steps": 0,
    "epsilon_start": 1.0,
    "epsilon_end": 0.05,
    "epsilon_decay_steps": 200_000,  # a rare goal is found by random play, or not at all
    "eval_every": 50_000,
    "log_every": 10_000,
}
# These go over any preset too.
RECURRENT: dict[str, Any] = {
    "batch_size": 16,
    "learn_every": 16,
    "updates_per_learn": 1,
    "n_step": 5,
    "lr": 1e-3,
    "lr_end": 1e-4,
    "lr_decay_steps": None,
    "sync_every": 25,
}
WITH_DATASET: dict[str, Any] = {"algo": "cql"}
OFFLINE: dict[str, Any] = {
    "steps": 20_000,
    "stop_return": None,
    "gamma": 0.99,
    "n_step": 1,  # longer returns would be those of the policy that made the data
    "loss": "mse",
    "lr": 1e-3,
    "lr_end": 1e-4,
    "lr_decay_steps": None,
    "sync_every": 100,
    "eval_every": 5000,
}
OVERLAYS = {"rollouts": PQN, "dataset": WITH_DATASET, "offline": OFFLINE, "recurrent": RECURRENT}
_MINATAR_PQN: dict[str, Any] = {
    "steps": 2_000_000,
    "convs": ((16, 3, 1),),
    "hidden": (128,),
    "q_lambda": 0.65,
    "epochs": 2,
    "lr": 2e-3,
    "adam_epsilon": 1e-8,
    "epsilon_decay_steps": 100_000,
    "eval_every": 250_000,
    "log_every": 50_000,
}
_FREEWAY_PQN: dict[str, Any] = {
    # With longer returns or less exploring, a chicken that stays at home can forget the way.
    "q_lambda": 0.5,
    "center_images": False,
    "epsilon_end": 0.1,
    "epsilon_decay_steps": 200_000,
    "rollout_steps": 64,
    "minibatches": 16,
    "lr": 1e-3,
}
_ATARI_PQN: dict[str, Any] = {
    "steps": 1_000_000,
    "num_envs": 16,
    "q_lambda": 0.85,
    "epochs": 2,
    "lr": 5e-4,
    "adam_epsilon": 1e-8,
    "epsilon_end": 0.01,
    "epsilon_decay_steps": 40_000,
    "eval_every": 200_000,
}
# Where a preset, which is tuned for Double DQN, does not serve an algorithm.
BY_ALGORITHM: dict[str, dict[str, dict[str, Any]]] = {
    # These presets count on MSE to weigh a rare end heavily; a quantile loss has a bounded slope.
    "CartPole-v1": {algo: {"lr": 1e-2, "n_step": 10} for algo in _QUANTILE},
    "Acrobot-v1": {
        **{algo: {"n_step": 5} for algo in _QUANTILE},
        # On the deep network, or with short returns, its noise often never finds the goal.
        "rainbow": {"hidden": (256,), "n_step": 5, "lr": 3e-3, "learn_every": 4, "sync_every": 50},
    },
    # Double Q-learning takes a fifth of the time there, and Pong is learnt as soon without it.
    "atari": {"per": {"double": False}, "rollouts": _ATARI_PQN},
    "minatar": {"rollouts": _MINATAR_PQN},
    "minatar-freeway": {"rollouts": _MINATAR_PQN | _FREEWAY_PQN},
}


def learns_from(algo: Any) -> str:
    """The learner of an algorithm, its class or its name. Our own names load no Paddle.

    A class that cannot be found is reported when the agent is built.
    """
    if not isinstance(algo, str):
        return getattr(algo, "learns_from", "replay")
    if algo in ALGORITHMS:
        return "rollouts" if algo == "pqn" else "replay"
    try:
        return getattr(find_class("algo", algo), "learns_from", "replay")
    except Exception:
        return "replay"


def overlays_for(values: Mapping[str, Any]) -> list[str]:
    """Those of `OVERLAYS` that these settings call for, in order."""
    called_for = {**values, "rollouts": learns_from(values["algo"]) == "rollouts"}
    called_for["recurrent"] = values["recurrent"] or _takes_state(values["model"])
    return [name for name in OVERLAYS if called_for[name]]


def _takes_state(model: Any) -> bool:
    try:
        return model not in PARTS["model"] and takes_state(find_class("model", model))
    except Exception:
        return False


def algorithm_additions(
    values: Mapping[str, Any], chosen: Mapping[str, Any], by_algorithm: Mapping[str, Any]
) -> dict[str, Any]:
    """What the algorithm in `values` needs changed in them, but for what the user has `chosen`."""
    algo, added = values["algo"], dict[str, Any]()
    if algo == "rainbow":
        added.update(RAINBOW, n_step=max(values["n_step"] or 1, _RAINBOW_LEAST_N_STEP))
    added.update(by_algorithm.get(algo, {}))
    if algo == "auto":
        added = {n: v for n, v in added.items() if n not in _ruled_out(values)}
    if algo in DISTRIBUTIONAL:
        if chosen.get("loss") == "mse":
            raise InputError(
                f"loss mse compares single values, but {algo} compares distributions by a loss "
                "of its own; leave loss out"
            )
        added["loss"] = "huber"  # so that its settings can be given again
    if values["actors"] > 1:
        added["epsilon_end"] = _APEX_EPSILON
    if chosen.get("noisy", added.get("noisy", values["noisy"])):
        added.update(epsilon_start=chosen.get("epsilon_end", 0.0), epsilon_end=0.0)
    if values["clip_rewards"] and algo in ("c51", "rainbow"):  # the paper's range
        added.update({k: end for k, end in (("v_min", -10), ("v_max", 10)) if values[k] is None})
    added |= kept_range(by_algorithm, values)
    added = {name: new for name, new in added.items() if name not in chosen}
    if values["actors"] and added.get("replay", values["replay"]) == "auto":
        added["replay"] = "proportional"
    return added


def _ruled_out(values: Mapping[str, Any]) -> set[str]:
    """The parts of `AUTO` that do not go with these settings."""
    own_model, alone = values["model"] not in PARTS["model"], not values["actors"]
    # A horizon is chosen by the scores of one's own episodes, and it brings its own n_step.
    chooses = values["gamma"] is None and values["n_step"] in (None, 1)
    chooses = chooses and alone and not values["offline"]
    return {
        *["horizons"] * (own_model or not chooses or "atoms" in values["model_args"]),
        *["hold_steps"] * (values["exploration"] != "epsilon" or not alone),
    }
