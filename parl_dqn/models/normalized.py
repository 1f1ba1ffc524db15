"""A model behind running statistics of its observations."""

from typing import Any

import numpy as np
import paddle

from parl_dqn.core import Model

LIMIT = 10.0  # in standard deviations


class Normalized(Model):
    """`network((obs - mean) / std)`. The statistics are among its weights.

    `groups` has the shape of an observation. Elements with the same number share their
    statistics, as the pixels of a channel do, and those with -1 are left as they are.
    """

    def __init__(self, network: paddle.nn.Layer, groups: np.ndarray) -> None:
        super().__init__()
        self.network, self.groups, self.obs_shape = network, groups, groups.shape
        for name in ("act_dim", "atoms", "cosines", "noisy"):
            setattr(self, name, getattr(network, name, None))
        self.register_buffer("obs_mean", paddle.zeros(groups.shape))
        self.register_buffer("obs_var", paddle.zeros(groups.shape))
        self.register_buffer("obs_factor", paddle.ones(groups.shape))
        self.register_buffer("obs_count", paddle.zeros([1]))

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            # Not passed on: the network's own layers and methods would get raw observations.
            raise AttributeError(
                f"with normalize_obs, your model is model.network, so write model.network.{name}; "
                "it takes model.normalize(obs)"
            ) from None

    @property
    def embedding(self) -> Any:
        return getattr(self.network, "embedding", None)

    def normalize(self, obs: paddle.Tensor) -> paddle.Tensor:
        return ((obs.astype("float32") - self.obs_mean) * self.obs_factor).clip(-LIMIT, LIMIT)

    def forward(self, obs: paddle.Tensor, *state: paddle.Tensor) -> Any:
        return self.network(self.normalize(obs), *state)

    def moments(self) -> tuple[np.ndarray, np.ndarray, float]:
        return self.obs_mean.numpy(), self.obs_var.numpy(), self.obs_count.item()

    def set_moments(self, mean: np.ndarray, var: np.ndarray, count: float) -> None:
        """Each element's own, which are then pooled within its group."""
        groups = self.groups + 1
        sizes = np.maximum(np.bincount(groups.ravel()), 1)

        def shared(values: np.ndarray) -> np.ndarray:
            return (np.bincount(groups.ravel(), values.ravel()) / sizes)[groups]

        var = shared(var + (mean - shared(mean)) ** 2)
        mean = np.where(groups > 0, shared(mean), 0)
        factor = np.where(groups > 0, 1 / spread_of(mean, var), 1)
        buffers = self.obs_mean, self.obs_var, self.obs_factor, self.obs_count
        for buffer, value in zip(buffers, (mean, np.minimum(var, 1e38), factor, [count])):
            buffer.set_value(np.asarray(value, np.float32))


def spread_of(mean: np.ndarray, var: np.ndarray) -> np.ndarray:
    """What has never varied goes by its own size, or its first change would be huge."""
    varies = np.sqrt(var) > np.maximum(1e-8 * np.abs(mean), 1e-30)
    return np.where(varies, np.sqrt(var), np.maximum(np.abs(mean), 1))


def network_of(model: Any) -> Any:
    return model.network if isinstance(model, Normalized) else model
