"""A DQN's values of a batch, and of one observation."""

from typing import Any

import paddle

from parl_dqn.algorithms.checks import returned
from parl_dqn.core.model import using_running_statistics
from parl_dqn.models.inputs import require_batch_for


def q_of_batch(alg: Any, obs: paddle.Tensor) -> paddle.Tensor:
    require_batch_for(alg.model, obs.shape)
    return returned("q_values", alg.q_values(alg.model(obs)), obs.shape[0], None)


def q_of_one(alg: Any, obs: paddle.Tensor, shape: Any) -> paddle.Tensor:
    with using_running_statistics(alg.model):  # by its own, every observation would become zeros
        return q_of_batch(alg, obs.reshape([1, *shape])).squeeze(0)


def q_of_either(alg: Any, obs: paddle.Tensor) -> paddle.Tensor:
    """Where only a user's model can tell a batch from one observation of several axes."""
    try:
        out = alg.model(obs)
    except Exception as as_batch:
        try:
            return q_of_one(alg, obs, obs.shape)
        except Exception:
            raise as_batch from None
    q = returned("q_values", alg.q_values(out), None, None)
    if q.shape[0] == 1 and obs.shape[0] > 1:  # as after reshape([-1, size])
        return q.squeeze(0)
    return returned("q_values", q, obs.shape[0], None)
