"""An agent's weights, with what gives them their meaning: the scales of rewards and of inputs."""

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
_MOMENTS = [f"{NOT_A_WEIGHT}obs_{name}" for name in ("mean", "var", "count")]


def weights_of(loop: Loop) -> dict[str, np.ndarray]:
    weights = get_weights(loop.agent.alg.model)
    if loop.learner.reward_scale not in (None, 1):
        weights[REWARD_SCALE] = np.array(loop.learner.reward_scale)
    weights.update(zip(_MOMENTS, map(np.array, loop.source.statistics.observations() or ())))
    return weights


@contextmanager
def trying(loop: Loop, weights: Mapping[str, Any]) -> Iterator[None]:
    """The agent acts by those for the block, and is then as it was."""
    own, scale = get_weights(loop.agent.alg.model), loop.learner.reward_scale
    statistics = loop.source.statistics.state_dict()
    try:
        load_weights(loop, weights)
        yield
    finally:
        set_weights(loop.agent.alg.model, own)
        loop.source.statistics.load_state_dict(statistics)
        loop.learner.reward_scale = scale


def missing_wrapper(loop: Loop, weights: Mapping[str, Any]) -> str | None:
    if _MOMENTS[0] in weights and not loop.source.statistics.of_observations:
        return "the weights were trained under NormalizeObservation, which this environment lacks"
    return None


def load_weights(loop: Loop, weights: Mapping[str, Any]) -> None:
    """Raises and changes nothing if they do not fit. A `reward_scale` that was given stays."""
    model, statistics = loop.agent.alg.model, loop.source.statistics
    scale = positive_number(
        "its reward scale", one_number(REWARD_SCALE, weights.get(REWARD_SCALE, 1))
    )
    require_joined_weights(model, weights)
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
    if loop.learner.finds_reward_scale:
        loop.learner.reward_scale = scale
