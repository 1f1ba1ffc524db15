"""Steps a second with a simulator that waits 5 ms a step: 8 Ape-X actors against one.

The task is CartPole, with its preset. Time counts from when every actor is at work.
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv
from harness import compare, seconds

STEPS_AN_ACTOR = 3200


class SlowPole(CartPoleEnv):
    def __init__(self, roll: str) -> None:
        super().__init__()
        self.signature: Path | None = Path(roll, str(os.getpid()))

    def step(self, action: Any) -> Any:
        if self.signature:
            self.signature.touch()
            self.signature = None
        time.sleep(0.005)
        return super().step(action)


def speed(actors: int) -> float:
    from parl_dqn import make_agent

    gymnasium.register("SlowPole-v0", SlowPole, max_episode_steps=500)
    workers = max(actors, 1)
    with tempfile.TemporaryDirectory() as roll:
        options = {"preset": "CartPole-v1", "env_args": {"roll": roll}, "actors": actors}
        with make_agent("SlowPole-v0", **options) as agent:
            while len(os.listdir(roll)) < workers:
                agent.fit(100, progress=False)
            agent.fit(agent.warmup_steps + 400 * workers, progress=False)  # empties the queue too
            steps = STEPS_AN_ACTOR * workers
            return steps / seconds(lambda: agent.fit(steps, progress=False))


if __name__ == "__main__":
    contestants = {
        "peer: 1 actor": partial(speed, 1),
        "no actors": partial(speed, 0),
        "8 actors": partial(speed, 8),
    }
    compare(contestants, "steps/s", more_is_better=True)
