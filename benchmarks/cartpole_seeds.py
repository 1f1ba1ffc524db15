"""The default CartPole run on 20 seeds, scored on 20 episodes that had no part in choosing it.

The preset was tuned on seeds from 1000 up. Arguments are passed on to `parl-dqn train`.
"""

import sys
import tempfile

from parl_dqn import load_agent
from parl_dqn.cli import main

if __name__ == "__main__":
    scores: dict[str, list[float]] = {"best": [], "last": []}
    for seed in range(20):
        with tempfile.TemporaryDirectory() as run:
            if main(["train", "CartPole-v1", "--seed", str(seed), "--out", run, *sys.argv[1:]]):
                sys.exit(1)
            for weights, means in scores.items():
                agent = load_agent(run, weights)
                means.append(agent.evaluate("CartPole-v1", 20, seed=10_000 + seed).mean)
    for weights, means in scores.items():
        solved = sum(mean >= 475 for mean in means)
        print(f"{weights} weights: {solved} of {len(means)} reach 475: {list(map(round, means))}")
