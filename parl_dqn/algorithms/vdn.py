"""Value decomposition networks (Sunehag et al., 2018)."""

from typing import Any

import paddle

from parl_dqn._common.errors import InputError, whole_number
from parl_dqn._common.ownership import is_builtin
from parl_dqn.algorithms.double_dqn import DoubleDQN
from parl_dqn.algorithms.mixing import MixedSamples
from parl_dqn.algorithms.samples import Samples
from parl_dqn.memory.record import Rows


class VDN(DoubleDQN):
    """Double DQN on the value of a whole team, which is put together from its agents' values.

    A batch has a row for each agent of each transition, with the team's reward. Other arguments
    are `DQN`'s.

    Args:
        model: From one agent's observation to its values.
        agents: How many the team has.
    """

    built_attributes: tuple[str, ...] = ("agents",)

    def __init__(self, model: paddle.nn.Layer, *args: Any, agents: int, **options: Any) -> None:
        if self.atoms or not is_builtin(self.q_values):
            raise InputError(
                f"{type(self).__name__} mixes one value an action, so that must be its model's "
                "output: it takes no atoms, and no q_values of its own"
            )
        self.agents = whole_number("agents", agents)
        super().__init__(model, *args, **options)

    def mix(self, q: paddle.Tensor, state: paddle.Tensor, target: bool) -> paddle.Tensor:
        """The team's value, [B]. Here it is the mean, as the team's reward is.

        Args:
            q: [B, agents], the value of each one's action; 0 for one that is not there.
            state: [B, size], all agents' observations; for QMIX, the environment's `state()`.
            target: Whether those are the target network's values.
        """
        return q.mean(axis=1)

    def samples_of(self, rows: Rows, full_output: bool = True) -> Samples:
        return MixedSamples(self, rows, full_output)
