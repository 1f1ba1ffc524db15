"""The peer of the update benchmarks: one DQN update in PyTorch, with Huber, clipping and Adam."""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import nn


def update_of(model: nn.Module, batch: Sequence[torch.Tensor]) -> Callable[[], None]:
    """`batch` is in the order of `DQN.learn`'s arguments. Pixels are scaled in each update."""
    obs, action, reward, next_obs, terminal = batch
    target_model = copy.deepcopy(model).eval()
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)

    def scaled(x: torch.Tensor) -> torch.Tensor:
        return x / 255 if x.dtype == torch.uint8 else x

    def update() -> None:
        with torch.no_grad():
            target = reward + 0.99 * (1 - terminal) * target_model(scaled(next_obs)).amax(1)
        q = model(scaled(obs)).gather(1, action[:, None])[:, 0]
        optimizer.zero_grad()
        nn.functional.smooth_l1_loss(q, target).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()

    return update
