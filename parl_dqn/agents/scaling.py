"""Bringing rewards and observations to the size that a network learns best from."""

import logging
import zlib
from typing import Any

import numpy as np
import paddle

from parl_dqn.core.algorithm import models_of
from parl_dqn.env.statistics import Moments, pooled
from parl_dqn.memory import ReplayMemory
from parl_dqn.models.images import ImageInput
from parl_dqn.models.inputs import to_model_input
from parl_dqn.models.normalized import Normalized

LOG = logging.getLogger("parl_dqn.scaling")
LOG.setLevel(logging.INFO)

_ORDINARY_REWARDS = 0.009, 50.0
_NEW_OBSERVATIONS = 256  # the statistics wait for so many
_IMAGES_FOR_A_MEAN = 512


def rewards_of(memory: ReplayMemory) -> tuple[np.ndarray, np.ndarray]:
    """Every stored reward, and how many steps each one sums."""
    ring = memory.step_ring
    return ring.columns["reward"][: ring.used], ring.columns["steps"][: ring.used]


def suitable_scale(returns: np.ndarray, steps: np.ndarray) -> float:
    """What brings the mean size of the rewards, other than 0, to 1; or 1 if that is ordinary."""
    mean, (low, high) = np.abs(returns / steps)[returns != 0].mean(), _ORDINARY_REWARDS
    # A tiny cost for each step may go with a goal of ordinary size.
    if mean <= high and (mean >= low or np.abs(returns).max() >= 50 * low):
        return 1.0
    return float(f"{1 / mean:.2g}")


def reward_scale_for(memory: ReplayMemory) -> float:
    if (scale := suitable_scale(*rewards_of(memory))) != 1:
        LOG.info(
            f"reward_scale is {scale:g}, as the rewards are about {1 / scale:.2g} in size; "
            "Q-values, v_min and v_max are in the scaled units, and scores are not"
        )
    return scale


def spread_observations(memory: ReplayMemory, count: int) -> np.ndarray:
    """From all over the memory, without a random draw."""
    ids = memory.step_ring.ids
    places = np.arange(count) * 0.6180339887 % 1  # no period of an episode lines up
    return memory.windows_at(ids.start + (places * len(ids)).astype(np.int64))["obs"]


def checksum(model: paddle.nn.Layer) -> int:
    return zlib.crc32(b"".join(weight.numpy().tobytes() for weight in model.parameters()))


@paddle.no_grad()
def center_images(alg: Any, memory: ReplayMemory) -> None:
    """For networks that have learnt nothing yet."""
    obs = to_model_input(alg.model, spread_observations(memory, _IMAGES_FOR_A_MEAN))
    for model in models_of(alg).values():
        for layer in model.sublayers() if type(model) is type(alg.model) else ():
            if isinstance(layer, ImageInput):
                layer.center_on(obs)
            elif isinstance(layer, paddle.nn.Conv2D):  # a random bias would drown a small sprite
                layer.bias.set_value(paddle.zeros_like(layer.bias))


def statistics_are_due(memory: ReplayMemory, seen: int) -> bool:
    return not seen or memory.step_ring.end - seen >= _NEW_OBSERVATIONS


def update_statistics(alg: Any, memory: ReplayMemory, seen: int) -> int:
    """Adds the observations from id `seen` on to those of `alg.model`. Returns the next id."""
    ids = memory.step_ring.ids
    moments = Moments(*alg.model.moments())
    for start in range(max(seen, ids.start), ids.stop, _NEW_OBSERVATIONS):
        block = np.arange(start, min(start + _NEW_OBSERVATIONS, ids.stop))
        obs = memory.windows_at(block)["obs"]
        moments = pooled([moments, Moments(obs.mean(0, float), obs.var(0, float), len(obs))])
    for model in models_of(alg).values():
        # A target network keeps the statistics that its weights go with, once it has any.
        if model is alg.model or (isinstance(model, Normalized) and not model.moments()[2]):
            model.set_moments(*moments)
    return ids.stop
