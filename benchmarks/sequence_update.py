"""One DQN update of a model over 16 steps of 8 numbers: batch 64, Huber, clipping, Adam.

The Transformer has two layers of width 64, with 4 heads and dropout. The convolutions have 32 and
64 filters of 3, each with batch norm. The LSTM has 64 units.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from harness import compare_groups, seconds_each

REPEATS = {"Transformer": 10, "Conv1D": 100, "LSTM": 50}
rng = np.random.default_rng(0)
OBS, NEXT_OBS = rng.normal(size=(2, 64, 16, 8)).astype(np.float32)
ACTION, REWARD = rng.integers(0, 4, 64), rng.normal(size=64).astype(np.float32)
TERMINAL = np.zeros(64, np.float32)


def model_of(name: str, nn: Any, is_torch: bool) -> Any:
    """The same in both libraries."""
    batch_first = {"batch_first": True} if is_torch else {}
    conv, norm = (nn.Conv1d, nn.BatchNorm1d) if is_torch else (nn.Conv1D, nn.BatchNorm1D)

    class Model(nn.Module if is_torch else nn.Layer):
        def __init__(self) -> None:
            super().__init__()
            if name == "Transformer":
                layer = nn.TransformerEncoderLayer(64, 4, 128, 0.1, **batch_first)
                self.body = nn.Sequential(nn.Linear(8, 64), nn.TransformerEncoder(layer, 2))
            elif name == "Conv1D":
                blocks = [(conv(*c, 3, 1, 1), norm(c[1]), nn.ReLU()) for c in ((8, 32), (32, 64))]
                self.body = nn.Sequential(*blocks[0], *blocks[1], nn.Flatten())
            else:
                self.body = nn.LSTM(8, 64, **batch_first)
            self.head = nn.Linear(1024 if name == "Conv1D" else 64, 4)

        def forward(self, obs: Any) -> Any:
            if name == "Transformer":
                return self.head(self.body(obs).mean(1))
            if name == "Conv1D":
                return self.head(self.body(obs.permute(0, 2, 1)))
            return self.head(self.body(obs)[0][:, -1])

    return Model()


def ours(name: str, threads: int) -> Iterator[float]:
    from paddle import nn

    from parl_dqn import DQN, set_num_threads

    set_num_threads(threads)
    alg = DQN(model_of(name, nn, False), lr=1e-4, loss="huber", max_grad_norm=10, backend="fused")
    alg.target_model.eval()
    update = partial(alg.learn, OBS, ACTION, REWARD, NEXT_OBS, TERMINAL)
    return (1e3 * s for s in seconds_each(update, REPEATS[name]))


def pytorch(name: str, threads: int) -> Iterator[float]:
    import torch
    from torch import nn
    from torch_update import update_of

    torch.set_num_threads(threads)
    batch = [*map(torch.from_numpy, (OBS, ACTION, REWARD, NEXT_OBS, TERMINAL))]
    update = update_of(model_of(name, nn, True), batch)
    return (1e3 * s for s in seconds_each(update, REPEATS[name]))


if __name__ == "__main__":
    groups = [
        {
            f"peer: {name}, PyTorch, 1 thread": partial(pytorch, name, 1),
            f"peer: {name}, PyTorch, 2 threads": partial(pytorch, name, 2),
            f"{name}, fused, 2 threads": partial(ours, name, 2),
        }
        for name in REPEATS
    ]
    compare_groups(groups, "ms", more_is_better=False, rounds=15)
