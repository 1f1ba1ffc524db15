"""Holding a run's largest arrays against the RAM, before they are made."""

import math
from typing import Any

import paddle
from gymnasium.spaces import Box

from parl_dqn._common.machine import require_ram
from parl_dqn.agents.learners import learner_for
from parl_dqn.algorithms import QRDQN
from parl_dqn.env.spaces import ObservationEncoder, is_image
from parl_dqn.models.recurrent import state_size_of
from parl_dqn.settings.algorithm_presets import learns_from
from parl_dqn.settings.schema import Settings


def require_sizes_fit(settings: Settings, space: Any) -> None:
    """Before the network is built, which for so many inputs would itself take long."""
    if settings.history > 1 and isinstance(space, Box) and not is_image(space):
        rows = settings.memory_size * (
            learns_from(settings.algo) == "replay" and not settings.offline
        )
        what = f"a replay memory of {rows:,} stacks of {settings.history:,} observations"
        require_ram(what, 2 * 4 * rows * math.prod(space.shape), "history or memory_size")
    if settings.recurrent:  # the GRU's own weights, their target copy, gradients and moments
        size = settings.state_size
        require_ram(f"a GRU of {size:,} units", 5 * 4 * 3 * size**2, "state_size")


def require_batches_fit(settings: Settings, alg: Any, encoder: ObservationEncoder) -> None:
    """Counted low: two observations, and each layer's result with its gradient."""
    layers = alg.model.sublayers(include_self=True)
    widths = [layer.weight.shape[1] for layer in layers if isinstance(layer, paddle.nn.Linear)]
    pairs = (alg.atoms or 0) ** 2 if isinstance(alg, QRDQN) else 0
    each = 8 * (math.prod(encoder.shape) + sum(widths)) + 4 * pairs
    size = learner_for(alg, bool(state_size_of(alg.model))).size_of_update(settings, alg)
    stored = 2 * size.stored * math.prod(encoder.shape) * encoder.dtype.itemsize
    require_ram(size.what, size.rows * each + stored, size.remedy + ", or atoms" * bool(pairs))
    if settings.actors:
        rows = settings.actor_batch
        require_ram(f"an actor's batch of {rows:,}", rows * each, "actor_batch")
