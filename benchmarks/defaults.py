"""The defaults on tasks without presets: the last weights at 100,000 steps.

A score is 0 for random play and 1 for the task's rule, all on the same 100 episodes. It takes the
flags of `parl-dqn train`, for ablations. It needs the box2d and minatar extras.
"""

import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from unlike_envs import SEEN, UNSEEN

from parl_dqn.settings.flags import Parser, add_setting_flags, given_settings

STEPS = 100_000
EPISODES = range(10_000, 10_100)  # their seeds

Maker = Callable[[], gymnasium.Env]
Policy = Callable[[Any, Any], int]  # of an observation and a mask


def mean_return(env: gymnasium.Env, policy: Policy) -> float:
    total = 0.0
    for seed in EPISODES:
        (obs, info), ended = env.reset(seed=seed), False
        while not ended:
            obs, reward, *ends, info = env.step(policy(obs, info.get("action_mask")))
            total, ended = total + reward, any(ends)
    return total / len(EPISODES)


def yardsticks(env: gymnasium.Env) -> tuple[float, float]:
    """The returns of random play and of the rule."""
    env.action_space.seed(0)
    random = mean_return(env, lambda obs, mask: env.action_space.sample(mask))
    return random, mean_return(env, lambda obs, mask: env.rule(obs))


def ours(make: Maker, seed: int, settings: dict[str, Any]) -> Policy:
    from parl_dqn import make_agent

    agent = make_agent(make, **{"preset": "default", "threads": 1, **settings, "seed": seed})
    agent.fit(STEPS, progress=False)
    return agent.predict


def peer(make: Maker, seed: int, name: str) -> Policy:
    """With no settings. It takes no masks."""
    import stable_baselines3
    import torch

    torch.set_num_threads(1)
    model = getattr(stable_baselines3, name)("MlpPolicy", make(), seed=seed).learn(STEPS)
    return lambda obs, mask: int(model.predict(obs, deterministic=True)[0])


if __name__ == "__main__":
    parser = Parser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", help="first words; by default, all the seen ones")
    parser.add_argument("--unseen", action="store_true", help="those that nothing was chosen on")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--peer", choices=["DQN", "PPO"], help="Stable-Baselines3's, not ours")
    add_setting_flags(parser)
    args, means = parser.parse_args(), []
    for name, make in (UNSEEN if args.unseen else SEEN).items():
        if args.tasks and not name.startswith(tuple(args.tasks)):
            continue
        (random, rule), returns, spent = yardsticks(make()), [], 0.0
        for seed in args.seeds:
            began = time.process_time()
            policy = (
                peer(make, seed, args.peer) if args.peer else ours(make, seed, given_settings(args))
            )
            spent += time.process_time() - began
            returns.append(mean_return(make(), policy))
        scores = (np.array(returns) - random) / (rule - random)
        means.append(scores.clip(0, 1).mean())
        each = ", ".join(f"{x:.4g} ({score:.2f})" for x, score in zip(returns, scores))
        cpu = f"{spent / len(returns):.0f} CPU seconds each"
        print(f"{name}: random play {random:.4g}, rule {rule:.4g}; {each}; {cpu}", flush=True)
    print(f"Kept within 0 and 1, the mean is {np.mean(means):.2f} and the lowest {min(means):.2f}")
