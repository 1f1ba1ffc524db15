"""A method from one tensor or array to a tensor, as `predict` is, in the fastest safe way."""

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from parl_dqn._paddle.private import is_under_to_static
from parl_dqn._paddle.tensors import as_tensor, on_host
from parl_dqn.compiler.frontend.functions import Function
from parl_dqn.compiler.frontend.replays import Replay


class Prediction:
    """A plan is run only where no gradient can be asked of the result. None: call the method."""

    def __init__(self, method: Callable[..., Any], owner: Any, takes_arrays: bool) -> None:
        self._takes_arrays, self._replay = takes_arrays, Replay(method, owner)

        def without_gradients(owner: Any, array: Any) -> Any:
            as_it_is = takes_arrays or isinstance(array, paddle.Tensor)  # the latter in a trace
            with paddle.no_grad():
                return method(owner, array if as_it_is else paddle.to_tensor(array))

        self._function = Function(without_gradients, owner)

    def __call__(self, obs: Any) -> paddle.Tensor | None:
        if is_under_to_static():
            return None
        is_tensor = type(obs) is paddle.Tensor and on_host(obs)
        if paddle.is_grad_enabled():
            return self._replay(obs) if is_tensor else None
        if is_tensor and obs.dtype not in (paddle.bfloat16, paddle.float16, paddle.float64):
            obs = obs.numpy()
        elif not (self._takes_arrays and type(obs) is np.ndarray):
            return None
        result = self._function(obs) if obs.dtype.kind in "biuf" else None
        return None if result is None else as_tensor(result)
