"""An agent's weights, with what gives them their meaning: the scales of rewards and of inputs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from parl_dqn._common.arrays import as_numbers, one_number, require_finite
from parl_dqn._common.errors import InputError, positive_number
from parl_dqn.agents.compatibility import takes_any_sizes
from parl_dqn.agents.loop import Loop
from parl_dqn.algorithms import C51
from parl_dqn.core.model import NOT_A_WEIGHT, get_weights, set_weights
from parl_dqn.env.space_facts import parts_by_action
from parl_dqn.env.statistics import Moments
from parl_dqn.migrations.ranges import range_for
from parl_dqn.models import Candidates
from parl_dqn.models.joined import require_joined_weights
from parl_dqn.models.normalized import network_of
from parl_dqn.models.recurrent import head_of
from parl_dqn.settings.layout import KEY as LAYERS
from parl_dqn.settings.layout import layout_of
from parl_dqn.state.weights_file import table_as_array, table_in

REWARD_SCALE = f"{NOT_A_WEIGHT}reward_scale"
_TASK = f"{NOT_A_WEIGHT}task"
_RANGE = f"{NOT_A_WEIGHT}value_range"
_MOMENTS = [f"{NOT_A_WEIGHT}obs_{name}" for name in ("mean", "var", "count")]


def weights_of(loop: Loop) -> dict[str, np.ndarray]:
    weights = get_weights(loop.agent.alg.model)
    if loop.learner.scales.reward_scale not in (None, 1):
        weights[REWARD_SCALE] = np.array(loop.learner.scales.reward_scale)
    weights.update(zip(_MOMENTS, map(np.array, loop.task.statistics.observations() or ())))
    if facts := loop.task.facts():
        weights[_TASK] = table_as_array(facts)
    if layers := layout_of(loop.agent.settings):
        weights[LAYERS] = table_as_array(layers)
    if isinstance(alg := loop.agent.alg, C51) and alg.open_ends:
        weights[_RANGE] = np.array([alg.v_min, alg.v_max])
    return weights


@contextmanager
def trying(loop: Loop, weights: Mapping[str, Any]) -> Iterator[None]:
    """The agent acts by those for the block, and is then as it was."""
    own, scale = get_weights(loop.agent.alg.model), loop.learner.scales.reward_scale
    statistics, numbers = loop.task.statistics.state_dict(), vars(loop.agent.alg)
    ends = {name: numbers[name] for name in ("v_min", "v_max") if name in numbers}
    try:
        load_weights(loop, weights)
        yield
    finally:
        set_weights(loop.agent.alg.model, own)
        loop.task.statistics.load_state_dict(statistics)
        loop.learner.scales.reward_scale = scale
        numbers.update(ends)
        _follow_choice(loop.agent.alg)


def _follow_choice(alg: Any) -> None:
    """`alg.gamma` is that of the horizon which the weights have chosen."""
    if getattr(alg, "value_scaling", None) and alg.value_scaling.learns_all:
        alg.act_by_horizon(head_of(alg.model).value_output.chosen())


def task_facts_in(weights: Mapping[str, Any]) -> dict[str, Any]:
    return table_in(weights, _TASK)


def load_weights(loop: Loop, weights: Mapping[str, Any]) -> None:
    """Raises and changes nothing if they do not fit. A `reward_scale` that was given stays."""
    model, statistics = loop.agent.alg.model, loop.task.statistics
    scale = positive_number(
        "its reward scale", one_number(REWARD_SCALE, weights.get(REWARD_SCALE, 1))
    )
    ends = as_numbers(_RANGE, weights.get(_RANGE, (0, 1))).astype(float)
    if ends.shape != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
        raise InputError(f"{_RANGE} is damaged")
    require_joined_weights(model, weights)
    loop.task.require_facts(facts := task_facts_in(weights), takes_any_sizes(model))
    if facts and isinstance(network_of(model), Candidates) and (now := loop.task.facts()):
        _require_same_rows(facts, now)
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
    if isinstance(alg := loop.agent.alg, C51):
        found = ends.tolist() if _RANGE in weights else range_for(weights, loop.agent.settings, alg)
        vars(alg).update(
            (n, end) for n, end in zip(("v_min", "v_max"), found) if n in alg.open_ends
        )
    _follow_choice(alg)
    loop.task.has_masks |= bool(facts.get("masks"))
    if loop.learner.scales.finds_reward_scale:
        loop.learner.scales.reward_scale = scale


def _require_same_rows(then: dict[str, Any], now: dict[str, Any]) -> None:
    """Only another K shows that a table with K rows is not the candidates'."""
    old, new = (parts_by_action(x["observations"], x["actions"]) for x in (then, now))
    if (key := min(old ^ new, default=None)) is not None:
        raise InputError(
            f"obs[{key!r}] has a row for each candidate only "
            f"{'in training' if key in old else 'here'}, so the weights would misread "
            "it; flatten a table that all candidates share"
        )
