"""QMIX (Rashid et al., 2018)."""

import copy
from typing import Any

import paddle

from parl_dqn._common.errors import InputError
from parl_dqn.algorithms.vdn import VDN
from parl_dqn.memory.record import Rows
from parl_dqn.models.mixer import Mixer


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
        if not len(self.last_priority):  # the first update
            seen = rows["team_state"] if "team_state" in rows else rows["obs"]
            for mixer in (self.mixer, self.target_mixer):
                mixer.scale_states_like(seen)
        return super().learn_rows(rows)

    def sync_target(self, decay: float = 0.0) -> None:
        super().sync_target(decay)
        self.mixer.sync_weights_to(self.target_mixer, decay)
