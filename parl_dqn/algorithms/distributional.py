"""What the algorithms that learn a distribution of returns have in common."""

from typing import Any

import paddle

from parl_dqn._common.errors import InputError
from parl_dqn._common.ownership import is_builtin
from parl_dqn.algorithms.batch import Batch
from parl_dqn.algorithms.checks import returned
from parl_dqn.algorithms.dqn import DQN
from parl_dqn.algorithms.ops import pick


class Distributional(DQN):
    """Its model gives [B, A, atoms], and its `td_target` gives [B, atoms]."""

    def __init__(self, model: paddle.nn.Layer, *args: Any, **options: Any) -> None:
        if "loss" in options:
            raise _takes_no_loss(self)
        super().__init__(model, *args, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        if (
            name == "loss"
            and name in vars(self)
            and type(value) is str
            and is_builtin(self.td_loss)
        ):
            raise _takes_no_loss(self)
        super().__setattr__(name, value)


def _takes_no_loss(alg: Distributional) -> InputError:
    return InputError(
        f"{type(alg).__name__} takes no `loss`: mse and huber compare single values, "
        "and it compares distributions by a loss of its own"
    )


def next_atoms(alg: Distributional, batch: Batch) -> paddle.Tensor:
    """The target network's output for the next action, [B, atoms]."""
    out = alg.target_model(batch.next_obs)
    action = alg.next_action(batch, alg.q_values(out))
    return pick(out, returned("next_action", action, len(batch)))
