"""Any algorithm's `predict` from arrays, and a DQN's on its backend."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import paddle

from parl_dqn.compiler.frontend.tracer import rule
from parl_dqn.models.inputs import to_model_input

Method = TypeVar("Method", bound=Callable[..., Any])


def on_backend(method: Method) -> Method:
    """For a method from observations to a tensor. It gives the same, on the algorithm's backend."""

    @wraps(method)
    def call(self: Any, obs: Any) -> paddle.Tensor:
        compiled = getattr(getattr(self, "_backend", None), "call_compiled", None)
        return compiled(self, method, obs) if compiled else method(self, obs)

    rule(call)(lambda tracer, *args, **kwargs: tracer.call(method, args, kwargs))
    return cast(Method, call)


def predict_tensor(alg: Any, obs: Any) -> paddle.Tensor:
    with paddle.no_grad():
        return alg.predict(to_model_input(alg.model, obs))


def predict_array(alg: Any, obs: np.ndarray) -> np.ndarray:
    """Any algorithm's `predict`, from array to array."""
    return np.asarray(predict_tensor(alg, obs))
