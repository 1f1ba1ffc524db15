"""Learning from a log alone: a hand-written rule plays CartPole, and CQL learns from its steps.

python examples/offline.py
"""

import gymnasium
import numpy as np

import parl_dqn

COLUMNS = "observations", "actions", "next_observations", "rewards", "terminations", "truncations"


def write_log(path: str, steps: int) -> None:
    env, rows, rng = gymnasium.make("CartPole-v1"), [], np.random.default_rng(0)
    obs, _ = env.reset(seed=0)
    for _ in range(steps):
        action = int(obs[2] + obs[3] > 0) if rng.random() < 0.7 else int(rng.integers(2))
        next_obs, reward, terminated, truncated, _ = env.step(action)
        rows.append((obs, action, next_obs, reward, terminated, truncated))
        obs = env.reset()[0] if terminated or truncated else next_obs
    np.savez(path, **dict(zip(COLUMNS, map(np.array, zip(*rows)))))


if __name__ == "__main__":
    write_log("cartpole_log.npz", 20_000)
    agent = parl_dqn.make_agent(None, dataset="cartpole_log.npz", offline=True)
    agent.fit(20_000)
    print(agent.evaluate("CartPole-v1"))
