"""Settings that a user chose, and that cannot apply."""

from collections.abc import Iterator
from typing import Any

import paddle

from parl_dqn._common.arguments import parameters_of
from parl_dqn.agents.input_scaling import can_be_centered
from parl_dqn.agents.overrides import overrides_of
from parl_dqn.algorithms import C51
from parl_dqn.algorithms.distributional import Distributional
from parl_dqn.building.parts import READ_FROM_ANY_ALGORITHM
from parl_dqn.env.make import is_atari
from parl_dqn.models import Candidates
from parl_dqn.models.normalized import Normalized, network_of
from parl_dqn.models.recurrent import Recurrent, head_of, state_size_of
from parl_dqn.settings.algorithm_presets import learns_from
from parl_dqn.settings.presets import usual_values
from parl_dqn.settings.schema import PARTS, Settings, declared, names_with
from parl_dqn.settings.user_classes import find_class

_IN_A_RUNS_FILE = 50  # it names all the settings of its version, chosen or not


def unused_settings(settings: Settings, agent: Any, in_a_run: bool) -> list[str]:
    """One warning for each chosen setting that has no effect."""
    chosen = set(settings.model_fields_set)
    if len(chosen) >= _IN_A_RUNS_FILE:
        usual = usual_values(settings)
        chosen = {name for name in chosen if getattr(settings, name) != usual[name]}
        # An algorithm may set these.
        chosen -= {"v_min", "v_max", "epsilon_start", "epsilon_end", "q_lambda"}
        chosen -= {"hold_steps", "beta_steps", "show_rewards"}
    unmet = dict(_unmet_needs(settings, agent, in_a_run))
    causes = [
        (n, unmet[need])
        for n in Settings.model_fields
        for need in declared(n, "needs")
        if need in unmet
    ]
    first_causes = dict(reversed([*causes, *_not_taken(settings, agent)]))
    return [
        f"{name} has no effect: {first_causes[name]}"
        for name in Settings.model_fields
        if name in first_causes and name in chosen and getattr(settings, name) is not None
    ]


def _unmet_needs(settings: Settings, agent: Any, in_a_run: bool) -> Iterator[tuple[str, str]]:
    """By the names that the settings' declarations have for them."""
    alg, model = agent.alg, agent.alg.model
    on_rollouts = learns_from(alg) == "rollouts"
    has_schedule = settings.lr_end is not None or agent.memory.sampler.prioritized
    convolves = any(isinstance(layer, paddle.nn.Conv2D) for layer in model.sublayers())
    for need, met, cause in (
        ("fit", in_a_run, "pass it to fit, with an eval_env, or use parl_dqn.train"),
        ("run", in_a_run, "it is a setting of runs; use parl_dqn.train"),
        ("length", in_a_run or has_schedule, "pass the steps to fit, or use parl_dqn.train"),
        ("atari", is_atari(settings.env), "it is only for Atari games, given by their id"),
        ("actors", settings.actors, "there are no actors"),
        (
            "replay",
            not on_rollouts,
            "PQN learns from rollouts, with no replay and no target network",
        ),
        ("rollouts", on_rollouts, "it is only for PQN"),
        ("state", state_size_of(model), "the model is not recurrent"),
        (
            "gru",
            isinstance(network_of(model), Recurrent),
            "it is the size of the GRU that the setting recurrent adds",
        ),
        ("dataset", settings.dataset, "there is no dataset"),
        ("warmup", not settings.dataset, "the dataset takes the place of the warm-up"),
        (
            "acting",
            not settings.offline,
            "offline, no environment is stepped, and each step is one update",
        ),
        ("adam", settings.optimizer == "adam", f"the optimizer is {settings.optimizer}"),
        ("lr_end", settings.lr_end is not None, "there is no lr_end to fall to"),
        (
            "fall",
            settings.epsilon_start != settings.epsilon_end,
            "epsilon_start is epsilon_end already",
        ),
        (
            "raw",
            isinstance(model, Normalized | Candidates) or settings.normalize_obs is not True,
            "NormalizeObservation does that already, and is saved as well",
        ),
        ("cnn", convolves or settings.model not in PARTS["model"], "the model is an MLP"),
        (
            "centering",
            can_be_centered(model) or not settings.center_images,
            "the model is not a built-in CNN",
        ),
        (
            "scalars",
            not isinstance(alg, Distributional),
            f"{type(alg).__name__} has a loss of its own",
        ),
        (
            "scalable",
            head_of(model) or not settings.scale_values,
            "the model's output is not ours, or is a distribution",
        ),
        (
            "epsilon",
            not (overrides_of(agent).choose or agent.training_loop.task.actions.branches),
            "only EpsilonGreedy's own single actions are held",
        ),
        ("box", agent.training_loop.task.actions.bins, "no action is a Box"),
        ("priorities", agent.memory.sampler.prioritized, "replay is not prioritized"),
        ("c51", isinstance(alg, C51), "it is only for C51 and Rainbow"),
    ):
        if not met:
            yield need, cause


def _not_taken(settings: Settings, agent: Any) -> Iterator[tuple[str, str]]:
    """Those that a user's class has no keyword for, and that the agent does not apply itself."""
    kinds = {"algorithm": type(agent.alg), "exploration": type(agent.exploration)}
    if settings.model not in PARTS["model"]:
        kinds["model"] = find_class("model", settings.model)
    for owner, kind in kinds.items():
        for name in set(names_with("owner", owner)) - {*READ_FROM_ANY_ALGORITHM, "backend"}:
            if name.removeprefix("epsilon_") not in parameters_of(kind):
                yield name, f"{kind.__name__}.__init__ has no such argument"
