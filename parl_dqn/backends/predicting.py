"""Any algorithm's `predict` from arrays, compiled where no gradient can be asked of it."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import paddle

from parl_dqn.compiler.frontend.tracer import rule
from parl_dqn.core.model import evaluating
from parl_dqn.models.inputs import to_model_input

Method = TypeVar("Method", bound=Callable[..., Any])


def compiled(method: Method) -> Method:
    """For a method from observations to a tensor. It gives the same, on the algorithm's backend."""

    @wraps(method)
    def call(self: Any, obs: Any) -> paddle.Tensor:
        call_compiled = getattr(getattr(self, "update_backend", None), "call_compiled", None)
        return call_compiled(self, method, obs) if call_compiled else method(self, obs)

    rule(call)(lambda tracer, *args, **kwargs: tracer.call(method, args, kwargs))
    return cast(Method, call)


def predict_tensor(alg: Any, obs: Any) -> paddle.Tensor:
    """As an agent acts: without gradients, and in evaluation mode."""
    with paddle.no_grad(), evaluating(alg.model):
        return alg.predict(to_model_input(alg.model, obs))


def predict_array(alg: Any, obs: np.ndarray) -> np.ndarray:
    """Any algorithm's `predict`, from array to array."""
    return np.asarray(predict_tensor(alg, obs))
