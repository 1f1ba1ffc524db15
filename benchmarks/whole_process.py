"""Seconds from starting Python to a trained CartPole policy, beside RL Zoo's tuned settings."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from statistics import fmean

from harness import compare, seconds

ZOO = """
import torch, stable_baselines3
torch.set_num_threads({threads})
stable_baselines3.DQN(
    "MlpPolicy", "CartPole-v1", learning_rate=2.3e-3, batch_size=64, buffer_size=100_000,
    learning_starts=1000, gamma=0.99, target_update_interval=10, train_freq=256,
    gradient_steps=128, exploration_fraction=0.16, exploration_final_eps=0.04,
    policy_kwargs=dict(net_arch=[256, 256]), seed=0,
).learn(50_000)
"""


def process(*args: str, **variables: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": {**os.environ, **variables}, "check": True}
        return seconds(lambda: subprocess.run([sys.executable, *args], **options))


def ours(cached: bool) -> float:
    train = "-m", "parl_dqn", "train", "CartPole-v1"
    if cached:  # a run stops when it has solved the task, so its time depends on the seed
        process(*train, "--steps", "1100")
        return fmean(process(*train, "--seed", str(seed)) for seed in range(5))
    with tempfile.TemporaryDirectory() as empty:
        cold = process(*train, "--steps", "1100", NUMBA_CACHE_DIR=empty)
        return cold - process(*train, "--steps", "1100", NUMBA_CACHE_DIR=empty)


if __name__ == "__main__":
    contestants = {
        "peer: Stable-Baselines3": partial(process, "-c", ZOO.format(threads=2)),
        "kernels cached, mean of seeds 0 to 4": partial(ours, True),
        "compiling, once": partial(ours, False),
    }
    compare(contestants, "s", more_is_better=False)
