"""PQN (Gallici et al., 2024): Q(λ) on the latest rollout, with no replay and no target network."""

from typing import Any

import numpy as np
import paddle

from parl_dqn._common.errors import InputError
from parl_dqn._common.ownership import is_builtin
from parl_dqn.algorithms.batch import Batch
from parl_dqn.algorithms.checks import returned
from parl_dqn.algorithms.dqn import DQN
from parl_dqn.core.model import evaluating
from parl_dqn.memory.record import Rows
from parl_dqn.settings.schema import DEFAULTS, checked


class PQN(DQN):
    """Q(λ) on fresh steps, with no replay and no target network: `target_model` is the model.

    Many environments and LayerNorm keep it stable. Other arguments are `DQN`'s.

    Args:
        model: It should have a LayerNorm before each activation.
        q_lambda: Blends one-step targets (0) with whole returns (1).
        rollout_steps: Steps of each environment in a rollout.
        minibatches: Updates in a pass over a rollout.
        epochs: Passes over a rollout.
    """

    has_target_network, learns_from = False, "rollouts"
    saved_attributes = (*DQN.saved_attributes, "q_lambda", "rollout_steps", "minibatches", "epochs")

    def __init__(
        self,
        model: paddle.nn.Layer,
        *args: Any,
        q_lambda: float = DEFAULTS.q_lambda,
        rollout_steps: int = DEFAULTS.rollout_steps,
        minibatches: int = DEFAULTS.minibatches,
        epochs: int = DEFAULTS.epochs,
        **options: Any,
    ) -> None:
        self.q_lambda, self.rollout_steps, self.minibatches, self.epochs = checked(
            q_lambda=q_lambda, rollout_steps=rollout_steps, minibatches=minibatches, epochs=epochs
        )
        if not is_builtin(self.learn):
            raise InputError(
                f"{type(self).__name__} overrides learn, which an agent does not call for PQN; "
                "override td_target or td_loss"
            )
        super().__init__(model, *args, **options)

    def targets_and_rewards(self, steps: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each step's `td_target`, and the part of it that does not depend on the next step."""
        target = self.run_on_each(_targets, steps)
        if is_builtin(self.td_target):
            return target, steps["reward"]
        # A variant may change the reward, as by a bonus.
        return target, self.run_on_each(_targets, steps | {"discount": 0 * steps["discount"]})


def _targets(alg: PQN, rows: Rows) -> paddle.Tensor:
    with paddle.no_grad(), evaluating(alg.model):
        return alg.samples_of(rows, full_output=False).run(_target)[0]


def _target(alg: PQN, batch: Batch, out: paddle.Tensor) -> tuple[paddle.Tensor]:
    return (returned("td_target", alg.td_target(batch), len(batch)),)
