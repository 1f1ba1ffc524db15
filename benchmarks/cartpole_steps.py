"""CartPole steps a second: MLP 128-128, batch 64, an update every 4 steps, Huber, clipping.

Timing starts after the warm-up, with epsilon at its final 0.05.
"""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium
from harness import compare, rates

WARMUP, SETTLE = 1000, 200


def ours(steps: int, backend: str = "auto", own: str = "") -> Iterator[float]:
    import paddle
    from own_models import OwnMLP

    from parl_dqn import DQN, MLP, Batch

    class SoftDQN(DQN):
        def td_target(self, batch: Batch) -> paddle.Tensor:
            next_q = self.target_model(batch.next_obs) / 0.1
            return batch.reward + batch.discount * 0.1 * paddle.logsumexp(next_q, axis=-1)

    class CountingDQN(SoftDQN):
        calls = 0

        def td_target(self, batch: Batch) -> paddle.Tensor:
            self.calls += 1
            return super().td_target(batch)

    class TimingDQN(SoftDQN):
        def td_target(self, batch: Batch) -> paddle.Tensor:
            self.began = time.time()
            return super().td_target(batch)

    paddle.seed(0)
    kind = {"target": SoftDQN, "count": CountingDQN, "clock": TimingDQN}.get(own, DQN)
    model = OwnMLP(4, 2) if own == "model" else MLP(4, 2)
    return drive(
        kind(model, loss="huber", max_grad_norm=10, sync_every=100, backend=backend), steps
    )


def drive(algorithm: Any, steps: int) -> Iterator[float]:
    from parl_dqn import DQNAgent, EpsilonGreedy

    env, rule = gymnasium.make("CartPole-v1"), EpsilonGreedy(0.05, 0.05)
    plain = {"normalize_obs": False, "n_step": 1}  # as the peer's
    agent = DQNAgent(algorithm, env, exploration=rule, warmup_steps=WARMUP, seed=0, **plain)
    agent.fit(WARMUP + SETTLE, progress=False)
    return rates(partial(agent.fit, progress=False), steps)


def stable_baselines(steps: int, threads: int) -> Iterator[float]:
    from stable_baselines3 import DQN

    return drive_peer(DQN, steps, threads)


def drive_peer(kind: Any, steps: int, threads: int, **policy: Any) -> Iterator[float]:
    import torch

    torch.set_num_threads(threads)
    model = kind(
        "MlpPolicy",
        gymnasium.make("CartPole-v1"),
        learning_rate=1e-3,
        buffer_size=100_000,
        learning_starts=WARMUP,
        batch_size=64,
        train_freq=4,
        target_update_interval=800,
        exploration_initial_eps=0.05,
        exploration_final_eps=0.05,
        max_grad_norm=10,
        policy_kwargs={"net_arch": [128, 128], **policy},
        seed=0,
    )
    model.learn(WARMUP + SETTLE)
    return rates(partial(model.learn, reset_num_timesteps=False), steps)


def real_parl(steps: int) -> Iterator[float]:
    """PARL's own DQN, which has MSE and no clipping, in our lean step loop. Both favour it."""
    import os

    os.environ.update(PARL_BACKEND="paddle", PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION="python")
    import parl
    from paddle import nn

    class Model(parl.Model):
        def __init__(self) -> None:
            super().__init__()
            hidden = nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
            self.layers = nn.Sequential(*hidden, nn.Linear(128, 2))

        def forward(self, obs: Any) -> Any:
            return self.layers(obs)

    return drive(parl.algorithms.DQN(Model(), gamma=0.99, lr=1e-3), steps)


if __name__ == "__main__":
    contestants = {
        "peer: Stable-Baselines3, 1 thread": partial(stable_baselines, 400, 1),
        "peer: Stable-Baselines3, 2 threads": partial(stable_baselines, 400, 2),
        "fused": partial(ours, 3200),
        "fused, a user's model": partial(ours, 3200, own="model"),
        "fused, a user's td_target": partial(ours, 3200, own="target"),
        "a td_target that counts its calls": partial(ours, 3200, own="count"),
        "a td_target that reads the clock": partial(ours, 800, own="clock"),
        "Paddle backend": partial(ours, 200, "paddle"),
        "PARL 2.2.1": partial(real_parl, 200),
    }
    compare(contestants, "steps/s", more_is_better=True, rounds=25)
