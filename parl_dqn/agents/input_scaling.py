"""Bringing observations to the size that a network learns best from."""

import copy
from typing import Any

import numpy as np
import paddle
from gymnasium import spaces

from parl_dqn._common.means import muted
from parl_dqn._common.ownership import is_builtin
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.core.algorithm import models_of
from parl_dqn.env.spaces import ObservationEncoder, is_image
from parl_dqn.env.statistics import Moments, with_samples
from parl_dqn.memory import ReplayMemory
from parl_dqn.memory.hindsight import NEW_GOALS
from parl_dqn.memory.replay import spread_windows
from parl_dqn.memory.teams import observations_in
from parl_dqn.models.images import ImageInput
from parl_dqn.models.inputs import to_model_input
from parl_dqn.models.network import is_untrained
from parl_dqn.models.normalized import Normalized
from parl_dqn.models.recurrent import state_size_of
from parl_dqn.models.trunk import Trunk

_NEW_OBSERVATIONS = 256  # the statistics wait for so many
_IMAGES_FOR_A_MEAN = 512
_MOST_OUTLIERS, _OUTLIER = 3, 1000.0  # among those; and in times the spread of the others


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
            changed = block % (NEW_GOALS + 1) > 0
            obs[changed, goals.desired] = obs[changed, goals.achieved]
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
