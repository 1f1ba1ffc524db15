"""From settings to the parts of an agent."""

import warnings
from typing import Any

import gymnasium
import numpy as np
import paddle

from parl_dqn import algorithms
from parl_dqn._common.errors import InputError
from parl_dqn.agents.exploration import EpsilonGreedy
from parl_dqn.agents.global_random import globals_untouched, seed_globals
from parl_dqn.algorithms.distributional import Distributional
from parl_dqn.algorithms.noise import is_noisy
from parl_dqn.compiler.cpu.threads import set_num_threads
from parl_dqn.core.model import evaluating
from parl_dqn.env.actions import Actions
from parl_dqn.env.make import spaces_of
from parl_dqn.env.spaces import ObservationEncoder, is_image
from parl_dqn.memory import Proportional, RankBased, Uniform
from parl_dqn.models import CNN, MLP, Dueling
from parl_dqn.models.cnn import NATURE_CONVS
from parl_dqn.models.inputs import to_model_input
from parl_dqn.models.own import with_our_head
from parl_dqn.settings.schema import ALGORITHMS, Settings, values_of
from parl_dqn.settings.user_classes import construct, find_class, like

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
    model = _model(settings, observations, Actions(actions).count, _head_for(kind, settings))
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


def _model(settings: Settings, space: gymnasium.Space, act_dim: int, head: dict[str, Any]) -> Any:
    sizes = {k: v for k, v in values_of(settings, "hidden", "convs").items() if v is not None}
    if settings.model == "cnn" or (settings.model == "auto" and is_image(space)):
        kind: type = CNN
    else:
        kind = MLP if settings.model in ("auto", "mlp") else find_class("model", settings.model)
    form = "image" if issubclass(kind, CNN) else "vector" if issubclass(kind, MLP) else "own"
    encode = ObservationEncoder(space, form)
    if form == "image":
        data_format = settings.model_args.get("data_format", encode.guess_data_format())
        side = min(encode.shape[1:] if data_format == "NCHW" else encode.shape[:2])
        sizes = {**_cnn_for(side), "data_format": data_format, **sizes}
    obs_dim = encode.shape[0] if len(encode.shape) == 1 else encode.shape
    model = construct(kind, (obs_dim, act_dim), {**sizes, **head}, settings.model_args)
    lacking: dict[str, Any] = {"noisy": True} if settings.noisy and not is_noisy(model) else {}
    if "atoms" in head and _gives_one_value_an_action(model, encode, act_dim):
        lacking.update(head)
    if lacking:
        model = with_our_head(model, " and ".join(lacking), **lacking)
    return Dueling(model) if settings.dueling else model


def _gives_one_value_an_action(model: Any, encode: ObservationEncoder, act_dim: int) -> bool:
    if getattr(model, "atoms", None):
        return False
    obs = to_model_input(model, np.zeros((2, *encode.shape), encode.dtype))
    try:
        with globals_untouched(), paddle.no_grad(), evaluating(model):
            return list(model(obs).shape) == [2, act_dim]
    except Exception:  # the agent tries it again, and explains
        return False


def _cnn_for(side: int) -> dict[str, Any]:
    """Layers that suit images whose shorter side has that many pixels."""
    if side >= 64:
        return {"convs": NATURE_CONVS, "hidden": (512,)}
    if side >= 20:
        return {"convs": ((16, 4, 2), (32, 4, 2)), "hidden": (256,)}
    return {"convs": ((16, min(3, side), 1),), "hidden": (128,)}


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
    if issubclass(kind, Distributional):
        del offered["loss"]
    if issubclass(kind, algorithms.C51):
        offered.update(_value_range(settings))
    if settings.double is not None:
        offered["double"] = settings.double
    if settings.lr_end is not None:
        steps = settings.lr_decay_steps or settings.steps
        updates = max(1, steps * settings.updates_per_learn // settings.learn_every)
        offered.update(lr_end=settings.lr_end, lr_decay_updates=updates)
    algorithm = construct(kind, (model,), offered, settings.algo_args)
    for name in ("gamma", "sync_every", "tau"):  # the agent reads these from any algorithm
        if not hasattr(algorithm, name):
            setattr(algorithm, name, offered[name])
    return algorithm


def build_sampler(settings: Settings, algorithm: Any) -> Any:
    choice = settings.replay
    if choice == "auto":
        choice = "proportional" if getattr(algorithm, "prioritized", False) else "uniform"
    kind = _SAMPLERS.get(choice) or find_class("replay", choice)
    return construct(kind, (), {}, settings.replay_args)


def build_exploration(settings: Settings) -> Any:
    own = settings.exploration != "epsilon"
    kind = find_class("exploration", settings.exploration) if own else EpsilonGreedy
    offered = {n: getattr(settings, f"epsilon_{n}") for n in ("start", "end", "decay_steps")}
    return construct(kind, (), offered, settings.exploration_args)
