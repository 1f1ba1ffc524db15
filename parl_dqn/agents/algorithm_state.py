"""The state of any algorithm, found among its attributes, so a variant needs no code for it."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import paddle
from paddle.optimizer.lr import LRScheduler

from parl_dqn._common.arrays import require_like
from parl_dqn._common.errors import InputError
from parl_dqn._paddle.private import accumulators_of, scheduler_of
from parl_dqn.algorithms.noise import Noise
from parl_dqn.algorithms.optimizers import LearningRate
from parl_dqn.algorithms.value_scaling import ValueScaling
from parl_dqn.core.algorithm import models_of, optimizers_of
from parl_dqn.core.model import get_weights, set_weights
from parl_dqn.models.joined import require_joined_weights
from parl_dqn.state.attributes import load_plain_attributes, plain_attributes

# Saved under keys that no rename can change. A user's parts go by their attributes' names.
_OUR_PARTS = {LearningRate: "lr schedule", Noise: "noise", ValueScaling: "value scaling"}


def algorithm_state(alg: Any) -> dict[str, Any]:
    """Its models, optimizers, tensors, numbers and arrays, and whatever has a `state_dict`."""
    return {
        **_values(alg, models_of(alg)),
        "optimizers": {name: optimizer_state(o) for name, o in optimizers_of(alg).items()},
        "parts": {name: part.state_dict() for name, part in _parts(alg).items()},
    }


def acting_state(alg: Any) -> dict[str, Any]:
    """What it may act by, for `load_values`: no optimizer and no target network."""
    return _values(alg, {n: model for n, model in models_of(alg).items() if n != "target_model"})


def load_algorithm_state(alg: Any, state: dict[str, Any]) -> None:
    for name, weights in state["models"].items():
        # Such as a snapshot that is taken in training, in place of None or of another's name.
        first = next((n for n, m in models_of(alg).items() if m is getattr(alg, name, None)), None)
        if getattr(alg, name, None) is None or _differ(
            weights, state["models"].get(first, weights)
        ):
            setattr(alg, name, model_for(weights, None, models_of(alg).values(), name))
    owned = {"models": models_of(alg), "optimizers": optimizers_of(alg), "parts": _parts(alg)}
    for kind, own in owned.items():
        if set(own) != set(state[kind]):
            raise InputError(f"its {kind} are {sorted(state[kind])}, but here {sorted(own)}")
    load_values(alg, state)
    for name, optimizer in optimizers_of(alg).items():
        load_optimizer_state(optimizer, state["optimizers"][name])
    for name, part in _parts(alg).items():
        load = part.set_state_dict if isinstance(part, LRScheduler) else part.load_state_dict
        load(state["parts"][name])


def load_values(alg: Any, state: dict[str, Any]) -> None:
    for name, weights in state["models"].items():
        require_joined_weights(getattr(alg, name), weights)
        set_weights(getattr(alg, name), weights)
    for name, array in state["tensors"].items():
        tensor = getattr(alg, name, None)
        if isinstance(tensor, paddle.Tensor) and not tensor.stop_gradient:
            tensor.set_value(np.array(array))  # in place, since an optimizer holds it
        else:
            setattr(alg, name, paddle.to_tensor(np.array(array)))
    load_plain_attributes(alg, state["attributes"])


def saved_parts(alg: Any) -> dict[str, Any]:
    """The attributes that `algorithm_state` saves, other than numbers and arrays."""
    saved = {
        *map(id, (*models_of(alg).values(), *optimizers_of(alg).values(), *_parts(alg).values()))
    }
    return {n: v for n, v in vars(alg).items() if id(v) in saved or isinstance(v, paddle.Tensor)}


def model_for(weights: dict[str, Any], now: Any, others: Iterable[Any], place: str) -> Any:
    """`now` with those weights; or, where there is none yet, a copy of another that they fit."""
    if isinstance(now, paddle.nn.Layer):
        set_weights(now, weights)
        return now
    for other in reversed([x for x in others if isinstance(x, paddle.nn.Layer)]):
        with suppress(InputError):
            return model_for(weights, copy.deepcopy(other), (), place)
    raise InputError(f"its network {place} is like none that this algorithm has")


def _differ(weights: dict[str, Any], others: dict[str, Any]) -> bool:
    return weights is not others and any(
        not np.array_equal(w, others.get(n, ())) for n, w in weights.items()
    )


def _values(alg: Any, models: dict[str, Any]) -> dict[str, Any]:
    return {
        "models": {name: get_weights(model) for name, model in models.items()},
        "tensors": {n: v.numpy() for n, v in vars(alg).items() if isinstance(v, paddle.Tensor)},
        "attributes": plain_attributes(alg),
    }


def _parts(alg: Any) -> dict[str, Any]:
    saved_otherwise = paddle.nn.Layer, paddle.optimizer.Optimizer, type
    return {
        _OUR_PARTS.get(type(value), name): value
        for name, value in vars(alg).items()
        if isinstance(value, LRScheduler)
        or (hasattr(value, "load_state_dict") and not isinstance(value, saved_otherwise))
    }


def optimizer_state(optimizer: Any) -> dict[str, Any]:
    scheduler = scheduler_of(optimizer)
    return {
        "lr": optimizer.get_lr() if scheduler is None else scheduler.state_dict(),
        "accumulators": [
            {kind: np.array(tensor.numpy()) for kind, tensor in tensors.items()}
            for tensors in accumulators_of(optimizer)
        ],
    }


def load_optimizer_state(optimizer: Any, state: dict[str, Any]) -> None:
    own = accumulators_of(optimizer)
    scheduler = scheduler_of(optimizer)
    same_kinds = list(map(set, own)) == list(map(set, state["accumulators"]))
    if not same_kinds or (scheduler is None) == isinstance(state["lr"], dict):
        raise InputError(
            f"its optimizer or lr schedule differs from this {type(optimizer).__name__}"
        )
    for tensors, arrays in zip(own, state["accumulators"]):
        for kind, tensor in tensors.items():
            now = tensor.numpy()
            require_like(f"the optimizer's {kind}", arrays[kind], now.shape, now.dtype)
            tensor.set_value(np.array(arrays[kind]))
    if scheduler is not None:
        scheduler.set_state_dict(state["lr"])
    else:
        optimizer.set_lr(float(state["lr"]))
