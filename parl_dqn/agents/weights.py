"""An agent's weights, with what gives them their meaning: the scales of rewards and of inputs."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from parl_dqn._common.arrays import as_numbers, one_number, require_finite
from parl_dqn._common.errors import InputError, positive_number
from parl_dqn.agents.loop import Loop
from parl_dqn.core.model import NOT_A_WEIGHT, get_weights, set_weights
from parl_dqn.env.statistics import Moments
from parl_dqn.models.joined import require_joined_weights

REWARD_SCALE = f"{NOT_A_WEIGHT}reward_scale"
_TASK = f"{NOT_A_WEIGHT}task"
_MOMENTS = [f"{NOT_A_WEIGHT}obs_{name}" for name in ("mean", "var", "count")]


def weights_of(loop: Loop) -> dict[str, np.ndarray]:
    weights = get_weights(loop.agent.alg.model)
    if loop.learner.reward_scale not in (None, 1):
        weights[REWARD_SCALE] = np.array(loop.learner.reward_scale)
    weights.update(zip(_MOMENTS, map(np.array, loop.task.statistics.observations() or ())))
    if facts := loop.task.facts():
        weights[_TASK] = np.frombuffer(json.dumps(facts).encode(), np.uint8).copy()
    return weights


@contextmanager
def trying(loop: Loop, weights: Mapping[str, Any]) -> Iterator[None]:
    """The agent acts by those for the block, and is then as it was."""
    own, scale = get_weights(loop.agent.alg.model), loop.learner.reward_scale
    statistics = loop.task.statistics.state_dict()
    try:
        load_weights(loop, weights)
        yield
    finally:
        set_weights(loop.agent.alg.model, own)
        loop.task.statistics.load_state_dict(statistics)
        loop.learner.reward_scale = scale


def task_facts_in(weights: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return (
            dict(json.loads(np.asarray(weights[_TASK], np.uint8).tobytes()))
            if _TASK in weights
            else {}
        )
    except (ValueError, TypeError) as error:
        raise InputError(f"{_TASK} is damaged: {error}") from None


def load_weights(loop: Loop, weights: Mapping[str, Any]) -> None:
    """Raises and changes nothing if they do not fit. A `reward_scale` that was given stays."""
    model, statistics = loop.agent.alg.model, loop.task.statistics
    scale = positive_number(
        "its reward scale", one_number(REWARD_SCALE, weights.get(REWARD_SCALE, 1))
    )
    require_joined_weights(model, weights)
    loop.task.require_facts(facts := task_facts_in(weights))
    if _MOMENTS[0] in weights and not statistics.of_observations:
        raise InputError(
            "the weights were trained under NormalizeObservation, which this environment lacks; "
            "add it to wrappers"
        )
    before = statistics.state_dict()
    if set(_MOMENTS) <= set(weights):
        mean, var, count = (as_numbers(name, weights[name]) for name in _MOMENTS)
        require_finite("the statistics", np.append(mean, var))
        if var.shape != mean.shape or (var < 0).any():
            raise InputError("the statistics' variance does not go with their mean")
        statistics.set_observations(Moments(mean, var, one_number(_MOMENTS[2], count)))
    try:
        set_weights(model, weights)
    except InputError:
        statistics.load_state_dict(before)
        raise
    loop.task.has_masks |= bool(facts.get("masks"))
    if loop.learner.finds_reward_scale:
        loop.learner.reward_scale = scale
