"""Models as users write them."""

import paddle
import paddle.nn.functional as F
from paddle import nn

import parl_dqn


class OwnMLP(parl_dqn.Model):
    def __init__(self, obs_dim: int, act_dim: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(obs_dim, 128), nn.Linear(128, 128)
        self.fc3 = nn.Linear(128, act_dim)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.fc3(F.relu(self.fc2(F.relu(self.fc1(obs)))))


class Pooled(parl_dqn.Model):
    """The layers of PARL's first Atari example."""

    def __init__(self) -> None:
        super().__init__()
        sizes = (4, 32, 5, 2), (32, 32, 5, 2), (32, 64, 4, 1), (64, 64, 3, 1)
        self.convs = nn.LayerList([nn.Conv2D(c, f, k, padding=p) for c, f, k, p in sizes])
        self.pool, self.out = nn.MaxPool2D(2), nn.Linear(6400, 6)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        x = obs / 255.0
        for index, conv in enumerate(self.convs):
            x = F.relu(conv(x))
            x = self.pool(x) if index < 3 else x
        return self.out(x.flatten(1))


class Block(nn.Layer):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2D(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return x + self.second(F.relu(self.first(F.relu(x))))


class Residual(parl_dqn.Model):
    """IMPALA's network (Espeholt et al., 2018)."""

    def __init__(self) -> None:
        super().__init__()
        layers = []
        for before, channels in ((4, 16), (16, 32), (32, 32)):
            layers += nn.Conv2D(before, channels, 3, padding=1), nn.MaxPool2D(3, 2, 1)
            layers += Block(channels), Block(channels)
        head = nn.ReLU(), nn.Flatten(), nn.Linear(3872, 256), nn.ReLU(), nn.Linear(256, 6)
        self.layers = nn.Sequential(*layers, *head)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.layers(obs / 255.0)
