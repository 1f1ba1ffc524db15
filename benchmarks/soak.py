"""Kills runs at random moments, resumes them, and compares their weights with unbroken runs'.

The seed fixes the runs and the delays; where a kill lands also depends on the machine's speed.
"""

import argparse
import multiprocessing
import os
import random
import sys
import tempfile
from collections import Counter, deque
from contextlib import redirect_stdout
from copy import deepcopy
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
from harness import seconds
from own_models import OwnMLP

import parl_dqn

SNAKE = f"{Path(__file__).parents[1]}/examples/snake.py:Snake"


class Averaged(parl_dqn.DQN):
    """Bootstraps from the mean of its last three targets, which it keeps in a deque."""

    def __init__(self, model: object, **options: object) -> None:
        super().__init__(model, **options)
        self.past = deque([deepcopy(model)], maxlen=3)

    def td_target(self, batch: parl_dqn.Batch) -> object:
        q = sum(network(batch.next_obs) for network in self.past) / len(self.past)
        return batch.reward + batch.discount * q.max(1)

    def sync_target(self, decay: float = 0.0) -> None:
        self.past.append(deepcopy(self.model))


class Rising(gymnasium.Wrapper):
    """Pays more in each episode, and offers that state."""

    episodes = 0

    def step(self, action: int) -> tuple:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.episodes += terminated or truncated
        return obs, reward * (1 + self.episodes / 10), terminated, truncated, info

    def state_dict(self) -> dict:
        return {"episodes": self.episodes}

    def load_state_dict(self, state: dict) -> None:
        self.episodes = state["episodes"]


def pictured(env: gymnasium.Env) -> gymnasium.Env:
    space = gymnasium.spaces.Box(0, 255, (8, 8, 3), np.uint8)
    return gymnasium.wrappers.TransformObservation(env, lambda _: env.render(), space)


def with_picture(env: gymnasium.Env) -> gymnasium.Env:
    space = gymnasium.spaces.Dict(image=pictured(env).observation_space, view=env.observation_space)
    return gymnasium.wrappers.TransformObservation(
        env, lambda obs: {"image": env.render(), "view": obs}, space
    )


RUNS = {
    "prioritized": {"env": "CartPole-v1", "algo": "per"},
    "Rainbow, 3 envs": {"env": "CartPole-v1", "algo": "rainbow", "num_envs": 3},
    "IQN, rank, masks": {"env": "Taxi-v4", "algo": "iqn", "replay": "rank"},
    "own model and algorithm": {"env": "CartPole-v1", "model": OwnMLP, "algo": Averaged},
    "normalizing wrapper, 2 envs": {
        "env": "MountainCar-v0",
        "wrappers": "NormalizeObservation",
        "num_envs": 2,
    },
    "own wrapper, scales": {
        "env": "Acrobot-v1",
        "wrappers": [Rising],
        "normalize_obs": True,
        "reward_scale": 0.1,
    },
    "pixels, stacked": {"env": SNAKE, "wrappers": [pictured], "history": 2, "algo": "qrdqn"},
    "Dict with an image": {"env": SNAKE, "wrappers": [with_picture], "log_info": "score"},
}
SMALL = {
    "steps": 3000,
    "warmup_steps": 200,
    "memory_size": 1000,
    "batch_size": 16,
    "sync_every": 50,
}
SMALL |= {"eval_every": 700, "eval_episodes": 1, "eval_max_steps": 50, "log_every": 250}
SMALL |= {"checkpoint_seconds": 0.1, "threads": 1, "visualdl": False}


def go(folder: Path, settings: dict) -> None:
    if (folder / "settings.yaml").exists():
        parl_dqn.resume(folder)
    else:
        parl_dqn.train(out=folder, **SMALL, **settings)


def weights(folder: Path) -> list[bytes]:
    found = []
    for name in ("last.npz", "best.npz"):
        with np.load(folder / name) as archive:
            found += [archive[key].tobytes() for key in archive.files if key != "manifest.json"]
    return found


def was_killed(folder: Path, settings: dict, delay: float) -> bool:
    """A forked child has the kernels loaded already, so kills land in the run itself."""
    child = multiprocessing.get_context("fork").Process(target=go, args=(folder, settings))
    child.start()
    child.join(delay)
    child.kill()
    child.join()
    if child.exitcode > 0:
        sys.exit(f"the run in {folder} failed")
    return child.exitcode < 0


def soak(kills: int, rng: random.Random, scratch: Path) -> tuple[Counter, list[str]]:
    seen, astray = Counter(), []
    while seen["kills"] < kills:
        name, settings = [*RUNS.items()][seen["runs"] % len(RUNS)]
        settings = {**settings, "seed": rng.randrange(1000)}
        whole, broken = (scratch / f"{kind}{seen['runs']}" for kind in ("whole", "broken"))
        taken = seconds(partial(go, whole, settings))
        for _ in range(kills // (2 * len(RUNS)) + 1):
            if seen["kills"] < kills and was_killed(
                broken, settings, rng.uniform(0, min(taken, 4) / 2)
            ):
                seen["kills"] += 1
                seen["with a checkpoint"] += (broken / "checkpoint.npz").exists()
                seen["with a file half written"] += any(broken.glob(".*.partial"))
        go(broken, settings)
        seen["runs"] += 1
        astray += [name] * (weights(broken) != weights(whole))
    return seen, astray


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        open(os.devnull, "w") as nowhere,
        redirect_stdout(nowhere),
    ):
        seen, astray = soak(args.kills, random.Random(args.seed), Path(scratch))
    print(", ".join(f"{count} {what}" for what, count in seen.items()))
    sys.exit(
        f"other weights: {', '.join(astray)}"
        if astray
        else print("all ended like the unbroken runs")
    )
