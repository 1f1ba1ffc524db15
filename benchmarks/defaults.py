"""The defaults on tasks without presets: the last weights at 100,000 steps.

A score is 0 for random play and 1 for the task's rule, all on the same 100 episodes. It needs the
box2d and minatar extras.
"""

import argparse
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from unlike_envs import SEEN, UNSEEN

from parl_dqn import make_agent

EPISODES = range(10_000, 10_100)  # their seeds


def mean_return(env: gymnasium.Env, policy: Callable[[Any], int]) -> float:
    total = 0.0
    for seed in EPISODES:
        (obs, _), ended = env.reset(seed=seed), False
        while not ended:
            obs, reward, *ends, _ = env.step(policy(obs))
            total, ended = total + reward, any(ends)
    return total / len(EPISODES)


def yardsticks(env: gymnasium.Env) -> tuple[float, float]:
    """The returns of random play and of the rule."""
    env.action_space.seed(0)
    return mean_return(env, lambda obs: env.action_space.sample()), mean_return(env, env.rule)


def trained_return(make: Callable[[], gymnasium.Env], seed: int) -> float:
    agent = make_agent(make, preset="default", seed=seed, threads=1)
    agent.fit(100_000, progress=False)
    return mean_return(make(), agent.predict)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of the tasks; by default, all the seen ones")
    parser.add_argument("--unseen", action="store_true", help="those that nothing was chosen on")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    tasks, means = UNSEEN if args.unseen else SEEN, []
    for name in args.names or tasks:
        random, rule = yardsticks(tasks[name]())
        returns = np.array([trained_return(tasks[name], seed) for seed in args.seeds])
        scores = (returns - random) / (rule - random)
        means.append(scores.clip(0, 1).mean())
        each = ", ".join(f"{x:.4g} ({score:.2f})" for x, score in zip(returns, scores))
        print(f"{name}: random play {random:.4g}, rule {rule:.4g}; ours {each}", flush=True)
    print(f"Kept within 0 and 1, the mean is {np.mean(means):.2f} and the lowest {min(means):.2f}")
