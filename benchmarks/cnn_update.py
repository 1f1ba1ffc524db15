"""One DQN update of a CNN: batch 32, uint8 frames, Huber, clipping, Adam, THREADS (2) threads."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from harness import compare_groups, seconds_each

THREADS = int(os.environ.get("THREADS", 2))
REPEATS = {"Nature": 10, "pooled": 2, "residual": 2}
rng = np.random.default_rng(0)
OBS, NEXT_OBS = rng.integers(0, 256, (2, 32, 4, 84, 84), np.uint8)
ACTION, REWARD = rng.integers(0, 6, 32), rng.normal(size=32).astype(np.float32)
TERMINAL = np.zeros(32, np.float32)


def ours(network: str, backend: str = "fused") -> Iterator[float]:
    from own_models import Pooled, Residual

    from parl_dqn import CNN, DQN, set_num_threads

    set_num_threads(THREADS)
    make = {"Nature": partial(CNN, (4, 84, 84), 6), "pooled": Pooled, "residual": Residual}[network]
    alg = DQN(make(), lr=1e-4, loss="huber", max_grad_norm=10, backend=backend)
    update = partial(alg.learn, OBS, ACTION, REWARD, NEXT_OBS, TERMINAL)
    repeats = REPEATS[network] // (1 if backend == "fused" else 10)
    return (1e3 * s for s in seconds_each(update, repeats))


def torch_network(network: str) -> Any:
    from torch import nn

    class Block(nn.Sequential):
        def __init__(self, c: int) -> None:
            super().__init__(
                nn.ReLU(), nn.Conv2d(c, c, 3, 1, 1), nn.ReLU(), nn.Conv2d(c, c, 3, 1, 1)
            )

        def forward(self, x: Any) -> Any:
            return x + super().forward(x)

    layers: list[Any] = []
    if network == "Nature":
        for sizes in (4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1):
            layers += nn.Conv2d(*sizes), nn.ReLU()
        layers += nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(), nn.Linear(512, 6)
    elif network == "pooled":
        for sizes in (4, 32, 5, 1, 2), (32, 32, 5, 1, 2), (32, 64, 4, 1, 1), (64, 64, 3, 1, 1):
            layers += nn.Conv2d(*sizes), nn.ReLU(), nn.MaxPool2d(2)
        layers[-1:] = nn.Flatten(), nn.Linear(6400, 6)
    else:
        for before, c in (4, 16), (16, 32), (32, 32):
            layers += nn.Conv2d(before, c, 3, 1, 1), nn.MaxPool2d(3, 2, 1), Block(c), Block(c)
        layers += nn.ReLU(), nn.Flatten(), nn.Linear(3872, 256), nn.ReLU(), nn.Linear(256, 6)
    return nn.Sequential(*layers)


def pytorch(network: str, channels_last: bool) -> Iterator[float]:
    import torch
    from torch_update import update_of

    torch.set_num_threads(THREADS)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    model = torch_network(network).to(memory_format=layout)
    obs, next_obs = (torch.from_numpy(x).contiguous(memory_format=layout) for x in (OBS, NEXT_OBS))
    action, reward, terminal = map(torch.from_numpy, (ACTION, REWARD, TERMINAL))
    update = update_of(model, (obs, action, reward, next_obs, terminal))
    return (1e3 * s for s in seconds_each(update, REPEATS[network]))


if __name__ == "__main__":
    groups = [
        {
            f"peer: {network}, PyTorch": partial(pytorch, network, False),
            f"peer: {network}, PyTorch, channels last": partial(pytorch, network, True),
            f"{network}, fused": partial(ours, network),
        }
        for network in REPEATS
    ]
    groups[0]["Nature, Paddle backend"] = partial(ours, "Nature", "paddle")
    compare_groups(groups, "ms", more_is_better=False, rounds=15)
