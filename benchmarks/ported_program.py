"""Five `predict`s and one `learn` of a PARL program: its own MLP 128-128, batch 64, from tensors.

It needs the real PARL: see docs/parl.md.
"""

import os
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from harness import compare, seconds_each


def microseconds(package: str, with_gradients: bool = True) -> Iterator[float]:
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

    alg, rng = parl.algorithms.DQN(Model(), gamma=0.99, lr=1e-3), np.random.default_rng(0)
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
    compare(contestants, "µs", more_is_better=False, rounds=25)
