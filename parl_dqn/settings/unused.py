"""Settings that a user chose, and that cannot apply."""

from collections.abc import Iterator
from typing import Any

import paddle

from parl_dqn._common.arguments import parameters_of
from parl_dqn.algorithms import C51, PQN
from parl_dqn.algorithms.distributional import Distributional
from parl_dqn.env.make import is_atari
from parl_dqn.models.images import can_be_centered
from parl_dqn.models.normalized import Normalized, network_of
from parl_dqn.models.recurrent import Recurrent, state_size_of
from parl_dqn.settings.presets import usual_values
from parl_dqn.settings.schema import OF_PQN, PARTS, Settings
from parl_dqn.settings.user_classes import find_class

_IN_A_RUNS_FILE = 50  # it names all the settings of its version, chosen or not
_OF_FIT = "eval_every", "eval_episodes", "eval_epsilon"
_OF_RUNS = (
    "eval_max_steps",
    "stop_return",
    "log_every",
    "log_info",
    "checkpoint_seconds",
    "visualdl",
)
_OF_ALGORITHMS = (
    *("lr", "lr_end", "loss", "optimizer", "adam_epsilon", "max_grad_norm", "double", "backend"),
)
_OF_ACTING = (
    *("learn_every", "updates_per_learn", "pretrain_updates", "memory_size", "num_envs"),
    *("exploration", "epsilon_start", "epsilon_end", "log_info"),
)
_OF_REPLAY = (
    *("replay", "replay_args", "memory_size", "batch_size", "n_step", "learn_every"),
    *("updates_per_learn", "sync_every", "tau", "double"),
)


def unused_settings(settings: Settings, agent: Any, in_a_run: bool) -> list[str]:
    """A line for each."""
    chosen = set(settings.model_fields_set)
    if len(chosen) >= _IN_A_RUNS_FILE:
        usual = usual_values(settings)
        chosen = {name for name in chosen if getattr(settings, name) != usual[name]}
        # An algorithm may set these.
        chosen -= {"v_min", "v_max", "epsilon_start", "epsilon_end", "q_lambda"}
    return [
        f"{name} has no effect: {why}"
        for names, why in _without_effect(settings, agent, in_a_run)
        for name in names
        if name in chosen and getattr(settings, name) is not None
    ]


def _without_effect(settings: Settings, agent: Any, in_a_run: bool) -> Iterator[tuple[Any, str]]:
    alg, model = agent.alg, agent.alg.model
    if not in_a_run:
        yield _OF_FIT, "pass it to fit, with an eval_env, or use parl_dqn.train"
        yield _OF_RUNS, "it is a setting of runs; use parl_dqn.train"
        if settings.lr_end is None and not agent.memory.sampler.prioritized:
            yield ["steps"], "pass the steps to fit, or use parl_dqn.train"
    if not is_atari(settings.env):
        yield ["action_repeat", "sticky_actions"], "it is only for Atari games, given by their id"
    if not settings.actors:
        yield ["actor_batch", "publish_every"], "there are no actors"
    if isinstance(alg, PQN):
        yield _OF_REPLAY, "PQN learns from rollouts, with no replay and no target network"
    else:
        yield OF_PQN, "it is only for PQN"
    if not state_size_of(model):
        yield ["sequence_length", "burn_in"], "the model is not recurrent"
    if not isinstance(network_of(model), Recurrent):
        yield ["state_size"], "it is the size of the GRU that the setting recurrent adds"
    if settings.dataset is None:
        yield ["pretrain_updates"], "there is no dataset"
    else:
        yield ["warmup_steps"], "the dataset takes the place of the warm-up"
    if settings.offline:
        yield _OF_ACTING, "offline, no environment is stepped, and each step is one update"
    if settings.optimizer != "adam":
        yield ["adam_epsilon"], f"the optimizer is {settings.optimizer}"
    if settings.lr_end is None:
        yield ["lr_decay_steps"], "there is no lr_end to fall to"
    if settings.epsilon_start == settings.epsilon_end:
        yield ["epsilon_decay_steps"], "epsilon_start is epsilon_end already"
    if settings.normalize_obs and not isinstance(model, Normalized):
        yield ["normalize_obs"], "NormalizeObservation does that already, and is saved as well"

    if settings.model not in PARTS["model"]:
        shape = {name: name for name in ("hidden", "convs", "layer_norm")}
        yield _not_taken(find_class("model", settings.model), shape)
    elif not any(isinstance(layer, paddle.nn.Conv2D) for layer in model.sublayers()):
        yield ["convs"], "the model is an MLP"
    if settings.center_images and not can_be_centered(model):
        yield ["center_images"], "the model is not a built-in CNN"
    yield _not_taken(type(alg), {name: name for name in _OF_ALGORITHMS})
    if isinstance(alg, Distributional):
        yield ["loss"], f"{type(alg).__name__} has a loss of its own"
    if not isinstance(alg, C51):
        yield ["v_min", "v_max"], "it is only for C51 and Rainbow"
    epsilons = {f"epsilon_{name}": name for name in ("start", "end", "decay_steps")}
    yield _not_taken(type(agent.exploration), epsilons)


def _not_taken(kind: type, keywords: dict[str, str]) -> tuple[list[str], str]:
    names = [name for name, keyword in keywords.items() if keyword not in parameters_of(kind)]
    return names, f"{kind.__name__}.__init__ has no such argument"
