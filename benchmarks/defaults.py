"""The defaults on environments without presets: the last weights at 100,000 steps, on 3 seeds.

With --tuned-on, it takes those that they were chosen on, which needs the box2d extra.
"""

import sys

from unlike_envs import HELD_OUT, TUNED_ON

from parl_dqn import make_agent

if __name__ == "__main__":
    for name, make in (TUNED_ON if "--tuned-on" in sys.argv else HELD_OUT).items():
        scores = []
        for seed in range(3):
            agent = make_agent(make, preset="default", seed=seed, threads=1)
            agent.fit(100_000, progress=False)
            scores.append(f"{agent.evaluate(make(), 100).mean:.4g}")
        random = agent.evaluate(make(), 100, epsilon=1).mean
        print(f"{name}: {', '.join(scores)}; random play {random:.4g}", flush=True)
