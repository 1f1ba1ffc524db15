"""CartPole steps a second on one environment, against another checkout of this package.

PEER=/path/to/checkout python benchmarks/one_env.py
"""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import compare_groups, rates
from plain import plain_settings

WAYS = {  # on top of MLP 128-128, batch 64, an update every 4 steps
    "one-step": {"n_step": 1},
    "preset": {"preset": "CartPole-v1", "hidden": (64, 64)},
    "every-step": {"learn_every": 1},
    "callback": {},
    "observe": {},
    "side effect": {},
    "C51": {"algo": "c51", "v_min": 0, "v_max": 100},
    "QR-DQN": {"algo": "qrdqn"},
    "200 quantiles": {"algo": "qrdqn", "algo_args": {"atoms": 200}},
    "IQN": {"algo": "iqn"},
    "Rainbow": {
        **{"algo": "c51", "v_min": 0, "v_max": 100, "double": True, "dueling": True},
        **{"noisy": True, "replay": "proportional", "n_step": 3},
    },
}


def speed(checkout: str, way: str) -> Iterator[float]:
    sys.path.insert(0, checkout)
    from parl_dqn import DQN, make_agent

    class Counting(DQN):
        calls = 0

        def td_target(self, batch: object) -> object:
            self.calls += 1
            return super().td_target(batch)

    settings = {"preset": "default", "hidden": (128, 128), "epsilon_decay_steps": 0, **WAYS[way]}
    settings |= {"algo": Counting} if way == "side effect" else {}
    agent = make_agent("CartPole-v1", **(plain_settings() if way != "preset" else {}) | settings)

    def own_loop(steps: int) -> None:
        obs, _ = agent.env.reset(seed=0)
        for _ in range(steps):
            action = agent.sample(obs)
            next_obs, reward, terminated, truncated, _ = agent.env.step(action)
            agent.observe(obs, action, reward, next_obs, terminated, truncated)
            obs = agent.env.reset()[0] if terminated or truncated else next_obs

    callbacks = [lambda agent: None] * (way == "callback")
    work = own_loop if way == "observe" else partial(agent.fit, callbacks=callbacks, progress=False)
    work(2000)
    return rates(work, 320)


if __name__ == "__main__":
    ours = str(Path(__file__).resolve().parents[1])
    groups = [
        {f"peer: {way}": partial(speed, os.environ["PEER"], way), way: partial(speed, ours, way)}
        for way in WAYS
    ]
    compare_groups(groups, "steps/s", more_is_better=True, rounds=20)
