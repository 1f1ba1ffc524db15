"""QMIX (Rashid et al., 2018)."""

import copy
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.errors import InputError
from parl_dqn.algorithms.vdn import VDN
from parl_dqn.env.statistics import Moments, with_samples
from parl_dqn.memory.record import Rows
from parl_dqn.models.mixer import Mixer

_UPDATES_BETWEEN_LOOKS = 50


class QMIX(VDN):
    """VDN with a learnt `mixer`, which also sees the team's state. Acting needs only the model.

    Other arguments are `VDN`'s.

    Args:
        model: From one agent's observation to its values.
        agents: How many the team has.
        state_dim: The numbers in the environment's `state()`. If it has none, those in all agents'
            observations together, as the model gets them.
        mixer_size: The units in the mixer's hidden layer.
    """

    built_attributes = ("mixer", "target_mixer")

    def __init__(
        self,
        model: paddle.nn.Layer,
        *args: Any,
        agents: int,
        state_dim: int,
        mixer_size: int = 32,
        **options: Any,
    ) -> None:
        if isinstance(options.get("optimizer"), paddle.optimizer.Optimizer):
            raise InputError("a ready optimizer would not train the mixer; give its class")
        self.mixer = Mixer(agents, state_dim, mixer_size)
        self.target_mixer = copy.deepcopy(self.mixer)
        super().__init__(model, *args, agents=agents, **options)

    def mix(self, q: paddle.Tensor, state: paddle.Tensor, target: bool) -> paddle.Tensor:
        return (self.target_mixer if target else self.mixer)(q, state)

    def trained_layers(self) -> paddle.nn.Layer:
        return paddle.nn.LayerList([self.model, self.mixer])

    def learn_rows(self, rows: Rows) -> float:
        if self.updates % _UPDATES_BETWEEN_LOOKS == 0:
            self._follow_states(rows["team_state"] if "team_state" in rows else rows["obs"])
        return super().learn_rows(rows)

    def sync_target(self, decay: float = 0.0) -> None:
        super().sync_target(decay)
        self.mixer.sync_weights_to(self.target_mixer, decay)

    def _follow_states(self, states: np.ndarray) -> None:
        """Both mixers scale their inputs by the moments of those that have been seen."""
        if states.size % (size := self.mixer.state_dim):
            raise InputError(f"the team's state does not have state_dim={size} numbers")
        moments = with_samples(Moments(*self.mixer.inputs.moments()), states.reshape(-1, size))
        for mixer in (self.mixer, self.target_mixer):
            mixer.inputs.set_moments(*moments)
