"""Bringing rewards and observations to the size that a network learns best from."""

import copy
import logging
from typing import Any

import numpy as np
import paddle
from gymnasium import spaces

from parl_dqn._common.means import muted
from parl_dqn._common.ownership import is_builtin
from parl_dqn._paddle.private import accumulators_of
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.core.algorithm import models_of, optimizers_of
from parl_dqn.env.spaces import ObservationEncoder, is_image
from parl_dqn.env.statistics import Moments, with_samples
from parl_dqn.memory import ReplayMemory
from parl_dqn.memory.record import Rows
from parl_dqn.memory.teams import observations_in
from parl_dqn.models.images import ImageInput
from parl_dqn.models.inputs import to_model_input
from parl_dqn.models.network import is_untrained
from parl_dqn.models.normalized import Normalized
from parl_dqn.models.recurrent import state_size_of
from parl_dqn.models.trunk import Trunk

LOG = logging.getLogger("parl_dqn.scaling")
LOG.setLevel(logging.INFO)

_ORDINARY_REWARDS = 0.009, 50.0
_LEAST_RISE = 10_000
_NEW_OBSERVATIONS = 256  # the statistics wait for so many
_IMAGES_FOR_A_MEAN, _GOALS_TRIED = 512, 16
_MOST_OUTLIERS, _OUTLIER = 3, 1000.0  # among those; and in times the spread of the others


def rewards_of(memory: ReplayMemory) -> tuple[np.ndarray, np.ndarray]:
    """Every stored reward, and how many steps each one sums."""
    ring = memory.step_ring
    if "agent_rewards" in ring.columns:
        return ring.columns["agent_rewards"][: ring.used], ring.columns["steps"][: ring.used, None]
    return ring.columns["reward"][: ring.used], ring.columns["steps"][: ring.used]


def suitable_scale(returns: np.ndarray, steps: np.ndarray) -> float:
    """What brings the mean size of the rewards, other than 0, to 1; or 1 if that is ordinary."""
    if not returns.any():
        return 1.0
    mean, (low, high) = np.abs(returns / steps)[returns != 0].mean(dtype=float), _ORDINARY_REWARDS
    # A tiny cost for each step may go with a goal of ordinary size.
    if mean <= high and (mean >= low or np.abs(returns).max() >= 50 * low):
        return 1.0
    return float(f"{1 / mean:.2g}")


def at_goals(memory: ReplayMemory) -> tuple[np.ndarray, np.ndarray]:
    """What hindsight pays at some goals, and whether they end the task. None may be stored yet."""
    if (goals := memory.goals) is None:
        return np.zeros(0), np.zeros(0, bool)
    reached = spread_windows(memory, _GOALS_TRIED)["next_obs"]
    reached[:, goals.desired] = reached[:, goals.achieved]
    return goals.outcome(reached)


def learnt_rewards(memory: ReplayMemory) -> tuple[np.ndarray, np.ndarray]:
    """`rewards_of`, and those `at_goals`."""
    (rewards, steps), more = rewards_of(memory), at_goals(memory)[0]
    if not len(more):
        return rewards, steps
    return np.append(rewards, more), np.append(steps, np.ones_like(more))


def reward_scale_for(memory: ReplayMemory) -> float:
    if (scale := suitable_scale(*learnt_rewards(memory))) != 1:
        LOG.info(
            f"reward_scale is {scale:g}, as the rewards are about {1 / scale:.2g} in size; "
            "Q-values, v_min and v_max are in the scaled units, and scores are not"
        )
    return scale


def spread_windows(memory: ReplayMemory, count: int) -> Rows:
    """From all over the memory, without a random draw."""
    ids = memory.step_ring.ids
    places = np.arange(count) * 0.6180339887 % 1  # no period of an episode lines up
    return memory.windows_at(ids.start + (places * len(ids)).astype(np.int64))


def rescaled_rewards(memory: ReplayMemory, scale: float) -> float:
    """That scale; or a new one, if the rewards have drifted far from the size that it suits."""
    returns, steps = learnt_rewards(memory)
    factor = suitable_scale(returns * np.float64(scale), steps)
    # Small costs may only lack their goal for a while, so a rise needs more evidence.
    suits = factor >= 1 and (factor < _LEAST_RISE or len(memory) < memory.max_size)
    return scale if suits else reward_scale_for(memory)


def shrink_values(alg: Any, factor: float) -> None:
    """After rewards have grown. The moments of their gradients would stall Adam for long."""
    if getattr(alg, "value_scaling", None):
        alg.value_scaling.multiply(alg, factor)
    for optimizer in optimizers_of(alg).values():
        for tensors in accumulators_of(optimizer):
            for tensor in (x for kind, x in tensors.items() if "pow" not in kind):
                tensor.set_value(np.zeros_like(tensor.numpy()))


def can_be_centered(model: paddle.nn.Layer) -> bool:
    has_images = any(isinstance(layer, ImageInput) for layer in model.sublayers())
    return has_images and not isinstance(model, Normalized)


def untrained_paths(model: paddle.nn.Layer) -> list[str]:
    """Of our networks within it that have learnt nothing yet. The model's own is empty."""
    return [path for path, x in model.named_sublayers(include_self=True) if is_untrained(x)]


def center_images(alg: Any, memory: ReplayMemory, paths: list[str]) -> None:
    """In the networks at those paths, on the images that reach them."""
    model, obs = alg.model, observations_in(spread_windows(memory, _IMAGES_FOR_A_MEAN))
    inputs = _image_inputs(model, to_model_input(model, obs), "" in paths)
    for network in models_of(alg).values():
        for path, layer in network.named_sublayers() if type(network) is type(model) else ():
            if not any(not start or path.startswith(f"{start}.") for start in paths):
                continue
            if path in inputs:
                layer.center_on(inputs[path])
            elif isinstance(layer, paddle.nn.Conv2D):  # a random bias would drown a small sprite
                layer.bias.set_value(paddle.zeros_like(layer.bias))


@paddle.no_grad()
def _image_inputs(model: Any, obs: paddle.Tensor, is_ours: bool) -> dict[str, paddle.Tensor]:
    """By the path of each `ImageInput`. A user's model may hand it something else than `obs`."""
    found = [path for path, layer in model.named_sublayers() if isinstance(layer, ImageInput)]
    if is_ours and is_builtin(model.forward):
        return dict.fromkeys(found, obs)
    inputs: dict[str, paddle.Tensor] = {}
    model = copy.deepcopy(model)  # its `forward` may count its calls
    model.eval()
    for path, layer in model.named_sublayers():
        if path in found:
            layer.register_forward_pre_hook(lambda _, args, at=path: inputs.update({at: args[0]}))
    with globals_untouched(), muted():
        model(obs, *[paddle.zeros([len(obs), size])] if (size := state_size_of(model)) else [])
    return inputs


def unscaled_numbers(model: Any, encoder: ObservationEncoder) -> np.ndarray | None:
    """Which inputs of an untrained built-in network are readings, and not codes or pixels."""
    ours = len(encoder.shape) == 1 and is_builtin(model.forward) and is_untrained(model)
    if not ours or model.obs_shape is None:
        return None
    readings = np.full(encoder.shape, encoder.is_box)
    for _, start, leaf in encoder.parts():
        is_reading = isinstance(leaf, spaces.Box) and not is_image(leaf)
        readings[start : start + spaces.flatdim(leaf)] = is_reading
    return readings if readings.any() else None


def start_scaling(alg: Any, readings: np.ndarray) -> None:
    for network in models_of(alg).values():
        if type(network) is type(alg.model):
            network.trunk.start_scaling(readings)


def statistics_of(model: Any) -> Any:
    """The layer that keeps the moments of its observations, if one does."""
    if type(model) is Normalized:
        return model
    trunk = getattr(model, "trunk", None) if "first_weights" in vars(model) else None
    return trunk if isinstance(trunk, Trunk) and trunk.obs_statistics is not None else None


def statistics_are_due(memory: ReplayMemory, seen: int) -> bool:
    return not seen or memory.step_ring.end - seen >= _NEW_OBSERVATIONS


def update_statistics(alg: Any, memory: ReplayMemory, seen: int) -> int:
    """Adds the observations from id `seen` on to those of `alg.model`. Returns the next id."""
    ids = memory.step_ring.ids
    if (own := statistics_of(alg.model)) is None:
        return ids.stop
    moments, new = Moments(*own.moments()), np.arange(max(seen, ids.start), ids.stop)
    for block in np.array_split(new, max(len(new) // _NEW_OBSERVATIONS, 1)) if len(new) else ():
        obs = observations_in(memory.windows_at(block))
        if goals := memory.goals:  # most replayed goals are achieved ones, which may vary far more
            obs[block % 5 > 0, goals.desired] = obs[block % 5 > 0, goals.achieved]
        moments = with_samples(moments, _without_outliers(obs, moments))
    for layer in map(statistics_of, models_of(alg).values()):
        # A Normalized target keeps those that its weights go with, once it has any. A trunk's are
        # there unasked, and a user's own sync may not know of them.
        if layer is own or isinstance(layer, Trunk) or (layer and not layer.moments()[2]):
            layer.set_moments(*moments)
    return ids.stop


def _without_outliers(obs: np.ndarray, so_far: Moments) -> np.ndarray:
    """One reading of 1e30 would make all the others look alike, for good."""
    if obs.dtype.kind != "f" or len(obs) <= 2 * _MOST_OUTLIERS:
        return obs
    ordered = np.sort(obs, 0).astype(float)
    low, middle, high = ordered[[_MOST_OUTLIERS, len(obs) // 2, -1 - _MOST_OUTLIERS]]
    usual = np.maximum(high - low, np.sqrt(so_far.var))
    reach = _OUTLIER * np.where(usual > 0, usual, np.maximum(np.abs(middle), 1))
    return np.where(np.abs(obs - middle) > reach, middle, obs)
