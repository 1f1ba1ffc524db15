"""Pong steps a second, end to end: Nature CNN, batch 32, an update every 4 steps, 2 threads.

Each side uses its own standard Atari preprocessing, without sticky actions, at epsilon 0.05.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from harness import compare, rates

WARMUP, SETTLE, STEPS = 200, 40, 40


def ours(memory_size: int = 10_000) -> Any:
    from parl_dqn import make_agent

    return make_agent(
        "ALE/Pong-v5",
        preset="nature",
        optimizer="adam",
        lr=1e-4,
        max_grad_norm=10,
        sticky_actions=0,
        memory_size=memory_size,
        warmup_steps=WARMUP,
        epsilon_start=0.05,
        epsilon_end=0.05,
        threads=2,
    )


def peer(memory_size: int = 10_000, **options: Any) -> Any:
    import ale_py  # noqa: F401  (registers the games)
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    torch.set_num_threads(2)
    env = VecFrameStack(make_atari_env("PongNoFrameskip-v4", seed=0), 4)
    epsilon = {"exploration_initial_eps": 0.05, "exploration_final_eps": 0.05}
    sizes = {"buffer_size": memory_size, "learning_starts": WARMUP, "batch_size": 32}
    return DQN("CnnPolicy", env, 1e-4, train_freq=4, seed=0, **epsilon, **sizes, **options)


def our_speed() -> Iterator[float]:
    agent = ours()
    agent.fit(WARMUP + SETTLE, progress=False)
    return rates(partial(agent.fit, progress=False), 2 * STEPS)


def peer_speed() -> Iterator[float]:
    model = peer().learn(WARMUP + SETTLE)
    return rates(partial(model.learn, reset_num_timesteps=False), STEPS)


if __name__ == "__main__":
    contestants = {"peer: Stable-Baselines3": peer_speed, "parl_dqn": our_speed}
    compare(contestants, "steps/s", more_is_better=True, rounds=20)
