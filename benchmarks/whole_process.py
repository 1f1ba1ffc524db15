"""Seconds from starting Python to a trained CartPole policy, beside RL Zoo's tuned settings."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from statistics import fmean

from harness import compare, seconds

TRAIN = "-m", "parl_dqn", "train", "CartPole-v1"
SEEDS = "0", "1", "2", "3", "4"  # a run stops when it has solved the task, so its time varies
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


def cached() -> float:
    process(*TRAIN, "--steps", "1100")
    return fmean(process(*TRAIN, "--seed", seed) for seed in SEEDS)


def compiling() -> float:
    """The same runs, each as the first after an install."""
    with tempfile.TemporaryDirectory() as caches:
        return fmean(
            process(*TRAIN, "--seed", seed, NUMBA_CACHE_DIR=os.path.join(caches, seed))
            for seed in SEEDS
        )


if __name__ == "__main__":
    contestants = {
        "peer: Stable-Baselines3": partial(process, "-c", ZOO.format(threads=2)),
        "kernels cached, mean of seeds 0 to 4": cached,
        "the same, compiling included": compiling,
    }
    compare(contestants, "s", more_is_better=False)
