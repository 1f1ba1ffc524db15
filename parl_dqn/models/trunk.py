"""A built-in network's first layers, and the statistics that bring its inputs near 1."""

from typing import Any

import numpy as np
import paddle
from paddle import nn

from parl_dqn.models.layers import set_buffer
from parl_dqn.models.normalized import LIMIT, spread_of

_MEAN, _FACTOR, _LIMIT, _VAR, _COUNT = range(5)
_NO_LIMIT = 2.0**32


class Trunk(nn.Sequential):
    """It takes its inputs as they are, until an agent gives it their moments."""

    def __init__(self, obs_shape: tuple[int, ...] | None, *layers: nn.Layer) -> None:
        super().__init__(*layers)
        self.obs_statistics: Any
        self.register_buffer("obs_statistics", None)
        if obs_shape is not None and len(obs_shape) == 1:
            self.optional_shapes = {"obs_statistics": (5, *obs_shape)}

    def forward(self, obs: paddle.Tensor) -> Any:
        return nn.Sequential.forward(self, self.scaled(obs))  # super() would cost a slower guard

    def scaled(self, obs: paddle.Tensor) -> paddle.Tensor:
        rows = self.obs_statistics  # Paddle 2.6 cannot export a function that has `:=`
        if rows is not None:
            obs = (obs - rows[_MEAN]) * rows[_FACTOR]
            obs = paddle.minimum(paddle.maximum(obs, -rows[_LIMIT]), rows[_LIMIT])
        return obs

    def set_optional_weight(self, name: str, value: np.ndarray | None) -> None:
        set_buffer(self, name, value)

    def start_scaling(self, scaled: np.ndarray) -> None:
        """Of the inputs where that is true."""
        rows = np.zeros((5, len(scaled)))
        rows[_FACTOR], rows[_LIMIT] = 1, np.where(scaled, LIMIT, _NO_LIMIT)
        self.set_optional_weight("obs_statistics", rows)

    def moments(self) -> tuple[np.ndarray, np.ndarray, float]:
        rows = self.obs_statistics.numpy()
        return rows[_MEAN], rows[_VAR], float(rows[_COUNT, 0])

    def set_moments(self, mean: np.ndarray, var: np.ndarray, count: float) -> None:
        rows = np.array(self.obs_statistics.numpy())
        scaled = rows[_LIMIT] == LIMIT
        rows[_MEAN], rows[_FACTOR] = mean * scaled, np.where(scaled, 1 / spread_of(mean, var), 1)
        rows[_VAR], rows[_COUNT] = np.minimum(var, 1e38), count
        self.set_optional_weight("obs_statistics", rows)
