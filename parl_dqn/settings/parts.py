"""From settings to the parts of an agent."""

import warnings
from typing import Any

import paddle

from parl_dqn import algorithms
from parl_dqn._common.arguments import like
from parl_dqn._common.errors import InputError
from parl_dqn.agents.exploration import EpsilonGreedy
from parl_dqn.agents.global_random import seed_globals
from parl_dqn.algorithms.distributional import Distributional
from parl_dqn.algorithms.optimizers import ADAM_EPSILON
from parl_dqn.compiler.cpu.threads import set_num_threads
from parl_dqn.env.actions import actions_of
from parl_dqn.env.make import spaces_of
from parl_dqn.env.statistics import EnvStatistics
from parl_dqn.memory import Proportional, RankBased, Uniform
from parl_dqn.settings.networks import build_model
from parl_dqn.settings.schema import ALGORITHMS, OF_PQN, Settings, values_of
from parl_dqn.settings.user_classes import construct, find_class

_SAMPLERS = {"uniform": Uniform, "proportional": Proportional, "rank": RankBased}


def set_up_process(settings: Settings) -> None:
    """The device, the threads and the global random streams."""
    _select_device(settings.device)
    if settings.threads is not None:
        set_num_threads(settings.threads)
    seed_globals(settings.seed)


def build_algorithm(settings: Settings, env: Any) -> Any:
    observations, actions = spaces_of(env)
    kind = _algorithm_class(settings)
    normalize = settings.normalize_obs and not EnvStatistics(env).of_observations
    head = _head_for(kind, settings)
    model = build_model(settings, observations, actions_of(actions).count, head, normalize)
    return _algorithm(kind, settings, model)


def _select_device(device: str) -> None:
    if device != "cpu":
        if not paddle.device.is_compiled_with_cuda():
            raise InputError(
                f"device {device}: this Paddle has no GPU support (paddlepaddle-gpu has)"
            )
        if (count := paddle.device.cuda.device_count()) <= int(device.partition(":")[2] or 0):
            raise InputError(f"device {device}: Paddle sees {count} GPUs")
    paddle.set_device(device)


def _algorithm_class(settings: Settings) -> type:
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


def _value_range(settings: Settings) -> dict[str, float]:
    ends = {k: v for k, v in values_of(settings, "v_min", "v_max").items() if v is not None}
    if not ends and not {"v_min", "v_max"} & set(settings.algo_args):
        warnings.warn(
            "C51 does not know this environment's returns, and cannot tell those beyond its "
            "default range (-10 to 10) apart; set v_min and v_max",
            stacklevel=2,
        )
    return ends


def _algorithm(kind: type, settings: Settings, model: Any) -> Any:
    names = "gamma", "lr", "loss", "optimizer", "max_grad_norm", "sync_every", "tau", "backend"
    offered = values_of(settings, *names)
    if issubclass(kind, algorithms.PQN):
        offered.update(values_of(settings, *OF_PQN))
    if issubclass(kind, Distributional):
        del offered["loss"]
    if issubclass(kind, algorithms.C51):
        offered.update(_value_range(settings))
    if settings.double is not None:
        offered["double"] = settings.double
    if settings.adam_epsilon != ADAM_EPSILON:  # else a user's class keeps its own choice
        offered["adam_epsilon"] = settings.adam_epsilon
    if settings.lr_end is not None:
        updates = _updates_in(kind, settings, settings.lr_decay_steps or settings.steps)
        offered.update(lr_end=settings.lr_end, lr_decay_updates=updates)
    algorithm = construct(kind, (model,), offered, settings.algo_args)
    for name in ("gamma", "sync_every", "tau"):  # the agent reads these from any algorithm
        if not hasattr(algorithm, name):
            setattr(algorithm, name, offered[name])
    return algorithm


def _updates_in(kind: type, settings: Settings, steps: int) -> int:
    if issubclass(kind, algorithms.PQN):
        envs = getattr(settings.env, "num_envs", settings.num_envs)
        rollouts = steps // (envs * settings.rollout_steps)
        return max(1, rollouts * settings.epochs * settings.minibatches)
    if settings.offline:
        return max(1, steps)
    first = settings.pretrain_updates if settings.dataset else 0
    return max(1, first + steps * settings.updates_per_learn // settings.learn_every)


def build_sampler(settings: Settings, algorithm: Any) -> Any:
    choice = settings.replay
    if choice == "auto":
        choice = "proportional" if getattr(algorithm, "prioritized", False) else "uniform"
    kind = _SAMPLERS.get(choice) or find_class("replay", choice)
    if settings.rules == 1 or kind not in _SAMPLERS.values():
        return construct(kind, (), {}, settings.replay_args)
    # A cap would give every large error the same priority, so replay would be nearly uniform.
    sampler = construct(kind, (), {"max_error": None}, settings.replay_args)
    if sampler.prioritized and "beta_increment" not in settings.replay_args:
        warmup = 0 if settings.dataset else settings.warmup_steps
        updates = _updates_in(type(algorithm), settings, settings.steps - warmup)
        sampler.beta_increment = (1 - sampler.beta) / updates
    return sampler


def build_exploration(settings: Settings) -> Any:
    own = settings.exploration != "epsilon"
    kind = find_class("exploration", settings.exploration) if own else EpsilonGreedy
    offered = {n: getattr(settings, f"epsilon_{n}") for n in ("start", "end", "decay_steps")}
    return construct(kind, (), offered, settings.exploration_args)
