"""From settings to the parts of an agent."""

from typing import Any

import paddle

from parl_dqn import algorithms
from parl_dqn._common.arguments import like
from parl_dqn._common.errors import InputError
from parl_dqn.agents.exploration import EpsilonGreedy
from parl_dqn.agents.global_random import seed_globals
from parl_dqn.agents.learners import learner_for
from parl_dqn.agents.teams import team_arguments
from parl_dqn.algorithms.distributional import Distributional
from parl_dqn.building.networks import build_model
from parl_dqn.compiler.cpu.threads import set_num_threads
from parl_dqn.core import Algorithm
from parl_dqn.env.task import Task
from parl_dqn.memory import Proportional, RankBased, Uniform
from parl_dqn.models.recurrent import last_network
from parl_dqn.models.values import USUAL_GAMMA, ValueOutput
from parl_dqn.settings.algorithm_presets import learns_from
from parl_dqn.settings.schema import ALGORITHMS, DEFAULTS, PARTS, Settings, names_with, values_of
from parl_dqn.settings.user_classes import construct, find_class

READ_FROM_ANY_ALGORITHM = "gamma", "sync_every", "tau"  # by the agent
_SAMPLERS = {"uniform": Uniform, "proportional": Proportional, "rank": RankBased}


def set_up_process(settings: Settings) -> None:
    """The device, the threads and the global random streams."""
    _select_device(settings.device)
    if settings.threads is not None:
        set_num_threads(settings.threads)
    seed_globals(settings.seed)


def build_algorithm(settings: Settings, task: Task) -> Any:
    kind = algorithm_class(settings)
    normalize = settings.normalize_obs is True and not task.statistics.of_observations
    head = _head_for(kind, settings)
    plain = issubclass(kind, algorithms.DQN) and not head.keys() - {"noisy"}
    plain = plain and settings.model in PARTS["model"] and "atoms" not in settings.model_args
    if settings.horizons:
        if not plain or learns_from(kind) != "replay":
            raise InputError(
                "horizons needs a built-in model, and a DQN that replays and learns one value an "
                f"action, which {kind.__name__} with model {settings.model} is not"
            )
        head["atoms"] = len(settings.horizons)
    model = build_model(settings, task.model_space, task.model_actions.count, head, normalize)
    if settings.horizons or (plain and settings.scale_values):
        last_network(model).value_output = ValueOutput(settings.horizons, settings.scale_values)
    algorithm = _algorithm(kind, settings, model, team_arguments(kind, task))
    if settings.horizons and settings.gamma is None:
        algorithm.act_by_horizon(last_network(model).value_output.chosen())
    return algorithm


def _select_device(device: str) -> None:
    if device != "cpu":
        if not paddle.device.is_compiled_with_cuda():
            raise InputError(
                f"device {device}: this Paddle has no GPU support (paddlepaddle-gpu has)"
            )
        if (count := paddle.device.cuda.device_count()) <= int(device.partition(":")[2] or 0):
            raise InputError(f"device {device}: Paddle sees {count} GPUs")
    paddle.set_device(device)


def algorithm_class(settings: Settings) -> type:
    if settings.algo in ALGORITHMS:
        return getattr(algorithms, ALGORITHMS[settings.algo])
    return find_class("algo", settings.algo)


def _head_for(kind: type, settings: Settings) -> dict[str, Any]:
    """The model's keywords for the output that an algorithm of this class reads."""
    head: dict[str, Any] = {"noisy": True} if settings.noisy else {}
    for name in ("atoms", "cosines"):
        if issubclass(kind, algorithms.DQN) and (size := getattr(kind, name)) is not None:
            head[name] = like(size, name, settings.algo_args.get(name, size))
        elif issubclass(kind, algorithms.DQN) and name in settings.algo_args:
            raise InputError(f"{kind.__name__} has no head with {name}, so it takes no {name}")
    return head


def _algorithm(kind: type, settings: Settings, model: Any, of_team: dict[str, int]) -> Any:
    """Where a setting is off, a user's class keeps its own choice."""
    offered = values_of(settings, *names_with("owner", "algorithm")) | of_team
    offered["gamma"] = USUAL_GAMMA if settings.gamma is None else settings.gamma
    left_out = {name for name in ("double", "lr_end", "v_min", "v_max") if offered[name] is None}
    left_out |= {"loss"} if issubclass(kind, Distributional) else set()
    left_out |= {"adam_epsilon"} if settings.adam_epsilon == DEFAULTS.adam_epsilon else set()
    left_out |= set() if issubclass(kind, algorithms.C51) else set(names_with("needs", "c51"))
    if learns_from(kind) != "rollouts":
        left_out |= set(names_with("needs", "rollouts"))
    offered = {name: value for name, value in offered.items() if name not in left_out}
    if settings.lr_end is not None:
        offered["lr_decay_updates"] = _updates_in(
            kind, settings, settings.lr_decay_steps or settings.steps
        )
    algorithm = construct(kind, (model,), offered, settings.algo_args)
    for name in READ_FROM_ANY_ALGORITHM:
        if not hasattr(algorithm, name):
            setattr(algorithm, name, offered[name])
    if settings.backend == "paddle" and isinstance(algorithm, Algorithm):
        algorithm.wanted_backend = "paddle"
    return algorithm


def _updates_in(kind: type, settings: Settings, steps: int) -> int:
    envs = getattr(settings.env, "num_envs", settings.num_envs)
    return max(1, learner_for(kind).updates_in(steps, settings, envs))


def build_sampler(settings: Settings, algorithm: Any) -> Any:
    choice = settings.replay
    if choice == "auto":
        choice = "proportional" if getattr(algorithm, "prioritized", False) else "uniform"
    kind = _SAMPLERS.get(choice) or find_class("replay", choice)
    sampler = construct(kind, (), {}, settings.replay_args)
    if kind in (Proportional, RankBased) and "beta_increment" not in settings.replay_args:
        warmup = 0 if settings.dataset else settings.warmup_steps
        updates = _updates_in(
            type(algorithm), settings, (settings.beta_steps or settings.steps) - warmup
        )
        sampler.beta_increment = (1 - sampler.beta) / updates
    return sampler


def build_exploration(settings: Settings) -> Any:
    own = settings.exploration != "epsilon"
    kind = find_class("exploration", settings.exploration) if own else EpsilonGreedy
    offered = {
        n.removeprefix("epsilon_"): getattr(settings, n) for n in names_with("owner", "exploration")
    }
    return construct(kind, (), offered, settings.exploration_args)
