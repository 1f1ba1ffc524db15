"""Conservative Q-learning (Kumar et al., 2020), for logged data."""

from typing import Any

import paddle

from parl_dqn._common.errors import number_in
from parl_dqn.algorithms.batch import Batch
from parl_dqn.algorithms.double_dqn import DoubleDQN
from parl_dqn.algorithms.ops import pick


class CQL(DoubleDQN):
    """Double DQN whose loss gains alpha * (logsumexp Q(obs, .) - Q(obs, action)).

    That holds down the values of actions which the data lacks, and so cannot correct. Other
    arguments are `DQN`'s.

    Args:
        model: As in `DQN`.
        alpha: A larger one keeps the policy closer to the one that made the data. None leaves it
            to an agent with a dataset: 1, or down to 0 where the logged actions look random.
    """

    saved_attributes = (*DoubleDQN.saved_attributes, "alpha", "finds_alpha")

    def __init__(
        self, model: paddle.nn.Layer, *args: Any, alpha: float | None = None, **options: Any
    ) -> None:
        self.alpha = 1.0 if alpha is None else number_in("alpha", alpha, 0)
        self.finds_alpha = alpha is None
        super().__init__(model, *args, **options)

    def td_loss(
        self, out: paddle.Tensor, batch: Batch, target: paddle.Tensor
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        loss, priority = super().td_loss(out, batch, target)
        q = self.q_values(out)
        return loss + self.alpha * (paddle.logsumexp(q, axis=-1) - pick(q, batch.action)), priority
