"""Munchausen DQN (Vieillard et al., 2020)."""

import math
from typing import Any

import paddle

from parl_dqn._common.errors import number_in, positive_number
from parl_dqn.algorithms.batch import Batch
from parl_dqn.algorithms.dqn import DQN
from parl_dqn.algorithms.ops import pick


class MunchausenDQN(DQN):
    """Soft Q-learning whose reward gains alpha * max(temperature * log policy(action), floor).

    Beyond the paper: an n-step return gains that for its first action alone; with `double`, the
    next policy is the online network's; and a mask limits only the next policy, since a transition
    does not record which actions were legal at its start. Other arguments are `DQN`'s.

    Args:
        model: As in `DQN`.
        alpha: The weight of the log policy, from 0 to 1.
        temperature: The policy is softmax(Q / temperature).
        floor: The lower limit of the scaled log policy.
    """

    saved_attributes = (*DQN.saved_attributes, "alpha", "temperature", "floor")

    def __init__(
        self,
        model: paddle.nn.Layer,
        *args: Any,
        alpha: float = 0.9,
        temperature: float = 0.03,
        floor: float = -1.0,
        **options: Any,
    ) -> None:
        self.alpha = number_in("alpha", alpha, 0, 1)
        self.temperature = positive_number("temperature", temperature)
        self.floor = number_in("floor", floor, -math.inf, 0)
        super().__init__(model, *args, **options)

    def td_target(self, batch: Batch) -> paddle.Tensor:
        q = self.q_values(self.target_model(batch.obs))
        bonus = self.alpha * pick(self._log_policy(q), batch.action).clip(min=self.floor)

        next_q = self.q_values(self.target_model(batch.next_obs))
        chooser = self.q_values(self.model(batch.next_obs)) if self.double else next_q
        legal = paddle.where(batch.next_mask, chooser, paddle.full_like(chooser, -1e30))
        log_policy = self._log_policy(legal)
        soft_value = ((log_policy / self.temperature).exp() * (next_q - log_policy)).sum(axis=-1)
        return batch.reward + bonus + batch.discount * soft_value

    def _log_policy(self, q: paddle.Tensor) -> paddle.Tensor:
        """temperature * log softmax(q / temperature), in a form that cannot overflow."""
        gap = q - q.max(axis=-1, keepdim=True)
        return gap - self.temperature * (gap / self.temperature).exp().sum(-1, keepdim=True).log()
