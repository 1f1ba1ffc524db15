"""Five `predict`s and one `learn` of a PARL program: its own MLP 128-128, batch 64, from tensors.

It needs the real PARL: see docs/parl.md.
"""

import copy
import os
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from harness import compare_groups, seconds_each


def microseconds(package: str, with_gradients: bool = True, own: bool = False) -> Iterator[float]:
    os.environ.update(PARL_BACKEND="paddle", PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION="python")
    parl = import_module(package)
    import paddle
    import paddle.nn.functional as F

    class Model(parl.Model):
        def __init__(self) -> None:
            super().__init__()
            self.fc1, self.fc2 = paddle.nn.Linear(4, 128), paddle.nn.Linear(128, 128)
            self.fc3 = paddle.nn.Linear(128, 2)

        def forward(self, obs: Any) -> Any:
            return self.fc3(F.relu(self.fc2(F.relu(self.fc1(obs)))))

    class Own(parl.Algorithm):
        def __init__(self, model: Any, gamma: float, lr: float) -> None:
            self.model, self.target_model, self.gamma = model, copy.deepcopy(model), gamma
            self.optimizer = paddle.optimizer.Adam(lr, parameters=model.parameters())

        def predict(self, obs: Any) -> Any:
            return self.model(obs)

        def learn(self, obs: Any, action: Any, reward: Any, next_obs: Any, terminal: Any) -> Any:
            chosen = F.one_hot(action.squeeze(-1), 2)
            value = (self.model(obs) * chosen).sum(axis=1, keepdim=True)
            with paddle.no_grad():
                best = self.target_model(next_obs).max(axis=1, keepdim=True)
                target = reward + (1 - terminal) * self.gamma * best
            loss = F.mse_loss(value, target)
            self.optimizer.clear_grad()
            loss.backward()
            self.optimizer.step()
            return loss

    kind = Own if own else parl.algorithms.DQN
    alg, rng = kind(Model(), gamma=0.99, lr=1e-3), np.random.default_rng(0)
    obs, next_obs = (paddle.to_tensor(rng.normal(size=(64, 4)), "float32") for _ in range(2))
    action = paddle.to_tensor(rng.integers(2, size=(64, 1)), "int32")
    reward, terminal, one = paddle.ones([64, 1]), paddle.zeros([64, 1]), obs[0].clone()

    def cycle() -> None:
        with paddle.set_grad_enabled(with_gradients):
            for _ in range(5):
                alg.predict(one)
        alg.learn(obs, action, reward, next_obs, terminal)

    return (1e6 * s for s in seconds_each(cycle, 60))


if __name__ == "__main__":
    contestants = {
        "peer: PARL 2.2.1": partial(microseconds, "parl"),
        "parl_dqn": partial(microseconds, "parl_dqn"),
        "PARL, predict under no_grad": partial(microseconds, "parl", False),
        "parl_dqn, predict under no_grad": partial(microseconds, "parl_dqn", False),
    }
    own = {
        "peer: its own learn, PARL 2.2.1": partial(microseconds, "parl", own=True),
        "its own learn, parl_dqn": partial(microseconds, "parl_dqn", own=True),
    }
    compare_groups([contestants, own], "µs", more_is_better=False, rounds=25)
