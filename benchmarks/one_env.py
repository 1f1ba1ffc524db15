"""CartPole steps a second on one environment, against another checkout of this package.

PEER=/path/to/checkout python benchmarks/one_env.py

The two take short turns, since a shared machine's speed moves more than they differ.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import quantiles

from harness import seconds

TURNS, STEPS = 20, 320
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


def take_turns(checkout: str, way: str) -> None:
    """Prints the seconds of one turn for each line that it reads."""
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
    work(2000)
    for _ in sys.stdin:
        print(seconds(lambda: work(STEPS)), flush=True)


def turn(child: subprocess.Popen) -> float:
    print(file=child.stdin, flush=True)
    return float(child.stdout.readline())


if __name__ == "__main__" and len(sys.argv) > 1:
    take_turns(*sys.argv[1:])
elif __name__ == "__main__":
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    for way in WAYS:
        commands = (
            [sys.executable, __file__, checkout, way]
            for checkout in (os.environ["PEER"], str(Path(__file__).resolve().parents[1]))
        )
        peer, ours = (subprocess.Popen(command, **pipes) for command in commands)
        with peer, ours:
            ratios = [turn(peer) / turn(ours) for _ in range(1 + TURNS)][1:]
        low, middle, high = quantiles(ratios)
        print(f"{way:12} {middle:5.2f}x  (quartiles {low:.2f} and {high:.2f})", flush=True)
