"""CartPole steps a second on one environment, against another checkout of this package.

PEER=/path/to/checkout python benchmarks/one_env.py
"""

import os
import sys
from functools import partial
from pathlib import Path

from harness import compare_groups, seconds

STEPS = 6000
WAYS = {  # on top of MLP 128-128, batch 64, an update every 4 steps
    "one-step": {"n_step": 1},
    "preset": {"preset": "CartPole-v1", "hidden": (64, 64)},
    "every-step": {"learn_every": 1},
    "callback": {},
    "observe": {},
    "C51": {"algo": "c51", "v_min": 0, "v_max": 100},
    "QR-DQN": {"algo": "qrdqn"},
    "IQN": {"algo": "iqn"},
    "Rainbow": {
        **{"algo": "c51", "v_min": 0, "v_max": 100, "double": True, "dueling": True},
        **{"noisy": True, "replay": "proportional", "n_step": 3},
    },
}


def rate(checkout: str, way: str) -> float:
    sys.path.insert(0, checkout)
    from parl_dqn import make_agent

    settings = {"preset": "default", "hidden": (128, 128), "epsilon_decay_steps": 0, **WAYS[way]}
    agent = make_agent("CartPole-v1", **settings)

    def own_loop(steps: int) -> None:
        obs, _ = agent.env.reset(seed=0)
        for _ in range(steps):
            action = agent.sample(obs)
            next_obs, reward, terminated, truncated, _ = agent.env.step(action)
            agent.observe(obs, action, reward, next_obs, terminated, truncated)
            obs = agent.env.reset()[0] if terminated or truncated else next_obs

    callbacks = [lambda agent: None] * (way == "callback")
    work = own_loop if way == "observe" else partial(agent.fit, callbacks=callbacks, progress=False)
    work(1500)
    return STEPS / seconds(lambda: work(STEPS))


if __name__ == "__main__":
    checkouts = {"peer: ": os.environ["PEER"], "": str(Path(__file__).parents[1])}
    groups = [{who + way: partial(rate, at, way) for who, at in checkouts.items()} for way in WAYS]
    compare_groups(groups, "steps/s", more_is_better=True)
