"""The base class through which a DQN's plain Paddle functions are compiled."""

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from parl_dqn.backends.backend import Backend
from parl_dqn.core import Algorithm
from parl_dqn.memory.record import Rows

OnRows = Callable[[Any, Rows], paddle.Tensor]


class CompiledAlgorithm(Algorithm):
    """A subclass writes `batch_loss` and `minimize_loss`, and ends its `__init__` by `compile`."""

    built_attributes: tuple[str, ...] = ("update_backend",)

    def compile(self, backend: str, predict_in_state: Callable[..., Any]) -> None:
        self.update_backend = Backend(self, backend, predict_in_state)

    @property
    def is_compiled(self) -> bool:
        return "update_backend" in vars(self)

    @property
    def backend(self) -> str:
        """The backend in use: "fused" or "paddle"."""
        return self.update_backend.name()

    def run_update(self, rows: Rows) -> tuple[float, np.ndarray]:
        """`minimize_loss(rows)`."""
        return self.update_backend.update(rows)

    def run_sync(self, decay: float) -> None:
        """`model.sync_weights_to(target_model, decay)`."""
        self.update_backend.sync(decay)

    def run_on_batch(self, function: OnRows, rows: Rows) -> np.ndarray:
        """`function(self, rows)`, which needs no gradients."""
        return self.update_backend.compute_at_once(function, rows)

    def run_on_each(self, function: OnRows, rows: Rows) -> np.ndarray:
        """Likewise, a part of the rows at a time. It gives a number for each."""
        return self.update_backend.compute(function, rows)
