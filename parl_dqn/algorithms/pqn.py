"""PQN (Gallici et al., 2024): Q(λ) on the latest rollout, with no replay and no target network."""

from typing import Any

import numpy as np
import paddle

from parl_dqn._common.errors import InputError, number_in, whole_number
from parl_dqn._common.ownership import is_own
from parl_dqn.algorithms.batch import Arrays, Batch
from parl_dqn.algorithms.batch_kernels import blend_returns
from parl_dqn.algorithms.checks import returned
from parl_dqn.algorithms.dqn import DQN, machinery_of, samples_of
from parl_dqn.core.model import evaluating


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

    has_target_network = False
    saved_attributes = (*DQN.saved_attributes, "q_lambda", "rollout_steps", "minibatches", "epochs")

    def __init__(
        self,
        model: paddle.nn.Layer,
        *args: Any,
        q_lambda: float = 0.65,
        rollout_steps: int = 32,
        minibatches: int = 8,
        epochs: int = 4,
        **options: Any,
    ) -> None:
        self.q_lambda = number_in("q_lambda", q_lambda, 0, 1)
        self.rollout_steps = whole_number("rollout_steps", rollout_steps, most=2**20)
        self.minibatches = whole_number("minibatches", minibatches, most=2**20)
        self.epochs = whole_number("epochs", epochs, most=2**20)
        if not is_own(self.learn):
            raise InputError(
                f"{type(self).__name__} overrides learn, which an agent does not call for PQN; "
                "override td_target or td_loss"
            )
        super().__init__(model, *args, **options)

    def lambda_returns(self, steps: Arrays, following: np.ndarray) -> np.ndarray:
        """G = (1 - λ) * td_target + λ * (reward + discount * G of the following step).

        `following` has the row of each step's next in its episode. Where it is -1, G = td_target.
        """
        backend: Any = machinery_of(self)[0]
        target, reward = backend.compute(_targets, steps), steps.reward
        if not is_own(self.td_target):  # a variant may change the reward, as by a bonus
            reward = backend.compute(_targets, steps._replace(discount=0 * steps.discount))
        return blend_returns(target, reward, steps.discount, following, float(self.q_lambda))

    def learn_returns(self, minibatch: Arrays) -> float:
        """One update toward `minibatch.reward`, which holds λ-returns; `discount` is None."""
        return machinery_of(self)[2](minibatch)


def _targets(alg: PQN, arrays: Arrays) -> paddle.Tensor:
    with paddle.no_grad(), evaluating(alg.model):
        return samples_of(alg, arrays, with_out=False).run(_target)[0]


def _target(alg: PQN, batch: Batch, out: paddle.Tensor) -> tuple[paddle.Tensor]:
    return (returned("td_target", alg.td_target(batch), len(batch)),)
