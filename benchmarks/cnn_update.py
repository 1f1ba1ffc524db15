"""One DQN update of the Nature CNN: batch 32, uint8 frames, Huber, clipping, Adam, 2 threads."""

import copy
from functools import partial

import numpy as np
from harness import compare, seconds_each

rng = np.random.default_rng(0)
OBS, NEXT_OBS = rng.integers(0, 256, (2, 32, 4, 84, 84), np.uint8)
ACTION, REWARD = rng.integers(0, 6, 32), rng.normal(size=32).astype(np.float32)
TERMINAL = np.zeros(32, np.float32)


def ours(backend: str, repeats: int) -> float:
    from parl_dqn import CNN, DQN, set_num_threads

    set_num_threads(2)
    alg = DQN(CNN((4, 84, 84), 6), lr=1e-4, loss="huber", max_grad_norm=10, backend=backend)
    return 1e3 * seconds_each(lambda: alg.learn(OBS, ACTION, REWARD, NEXT_OBS, TERMINAL), repeats)


def pytorch(channels_last: bool) -> float:
    import torch
    from torch import nn

    torch.set_num_threads(2)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    convs = nn.Conv2d(4, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3, 1)
    trunk = [layer for conv in convs for layer in (conv, nn.ReLU())]
    head = nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(), nn.Linear(512, 6)
    model = nn.Sequential(*trunk, *head).to(memory_format=layout)
    target_model, optimizer = copy.deepcopy(model), torch.optim.Adam(model.parameters(), 1e-4)
    frames = [torch.from_numpy(x).contiguous(memory_format=layout) for x in (OBS, NEXT_OBS)]
    action, reward, terminal = map(torch.from_numpy, (ACTION, REWARD, TERMINAL))

    def update() -> None:
        with torch.no_grad():
            target = reward + 0.99 * (1 - terminal) * target_model(frames[1] / 255).amax(1)
        q = model(frames[0] / 255).gather(1, action[:, None])[:, 0]
        optimizer.zero_grad()
        nn.functional.smooth_l1_loss(q, target).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()

    return 1e3 * seconds_each(update, 40)


if __name__ == "__main__":
    contestants = {
        "peer: PyTorch": partial(pytorch, False),
        "peer: PyTorch, channels last": partial(pytorch, True),
        "fused": partial(ours, "fused", 80),
        "Paddle backend": partial(ours, "paddle", 6),
    }
    compare(contestants, "ms", more_is_better=False)
