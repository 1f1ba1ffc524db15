"""Any algorithm's `predict` from arrays, and a DQN's on its backend."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import paddle

from parl_dqn.algorithms.checks import returned
from parl_dqn.compiler.frontend.tracer import Manager, rule
from parl_dqn.core.model import evaluating, using_running_statistics
from parl_dqn.models.inputs import require_batch_for, to_model_input

Method = TypeVar("Method", bound=Callable[..., Any])


def on_backend(method: Method) -> Method:
    """For a method from observations to a tensor. It gives the same, on the algorithm's backend."""

    @wraps(method)
    def call(self: Any, obs: Any) -> paddle.Tensor:
        compiled = getattr(getattr(self, "update_backend", None), "call_compiled", None)
        return compiled(self, method, obs) if compiled else method(self, obs)

    rule(call)(lambda tracer, *args, **kwargs: tracer.call(method, args, kwargs))
    return cast(Method, call)


def q_of_batch(alg: Any, obs: paddle.Tensor) -> paddle.Tensor:
    require_batch_for(alg.model, obs.shape)
    return returned("q_values", alg.q_values(alg.model(obs)), obs.shape[0], None)


def q_of_one(alg: Any, obs: paddle.Tensor, shape: Any) -> paddle.Tensor:
    with using_running_statistics(alg.model):  # by its own, every observation would become zeros
        return q_of_batch(alg, obs.reshape([1, *shape])).squeeze(0)


# Batch norm in training mode is left to Paddle, so a trace has nothing to switch.
rule(using_running_statistics)(lambda tracer, model: Manager(lambda: lambda: None))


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


def predict_tensor(alg: Any, obs: Any) -> paddle.Tensor:
    """As an agent acts: without gradients, and in evaluation mode."""
    with paddle.no_grad(), evaluating(alg.model):
        return alg.predict(to_model_input(alg.model, obs))


def predict_array(alg: Any, obs: np.ndarray) -> np.ndarray:
    """Any algorithm's `predict`, from array to array."""
    return np.asarray(predict_tensor(alg, obs))
