"""Milliseconds until a new model has acted and learnt once, with the kernels already loaded.

The peer is the same on the Paddle backend, which has nothing to prepare.
"""

from functools import partial

import numpy as np
from harness import compare_groups, seconds


def milliseconds(network: str, backend: str) -> float:
    from own_models import OwnMLP, Pooled, Residual

    from parl_dqn import CNN, DQN, MLP

    def first_calls(model: object, obs: np.ndarray) -> None:
        alg, zeros = DQN(model, backend=backend), np.zeros(len(obs), int)
        alg.update_backend.forward(obs[:1])
        alg.learn(obs, zeros, zeros, obs, zeros)

    first_calls(MLP(3, 3), np.ones((2, 3), np.float32))
    if network == "MLP":
        return 1e3 * seconds(partial(first_calls, OwnMLP(4, 2), np.ones((64, 4), np.float32)))
    make = {"Nature": partial(CNN, (4, 84, 84), 6), "pooled": Pooled, "residual": Residual}[network]
    frames = np.random.default_rng(0).integers(0, 256, (32, 4, 84, 84), np.uint8)
    return 1e3 * seconds(partial(first_calls, make(), frames))


if __name__ == "__main__":
    groups = [
        {
            f"peer: {network}, Paddle backend": partial(milliseconds, network, "paddle"),
            f"{network}, fused": partial(milliseconds, network, "fused"),
        }
        for network in ("MLP", "Nature", "pooled", "residual")
    ]
    compare_groups(groups, "ms", more_is_better=False)
