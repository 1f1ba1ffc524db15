"""The share of the rate of Gymnasium's native CartPole, 64 at once, that is left under an agent."""

from collections.abc import Iterator
from functools import partial

import gymnasium
import numpy as np
from harness import compare, rates, seconds
from plain import plain_settings


def bare(env: gymnasium.vector.VectorEnv, steps: int) -> Iterator[float]:
    """Random actions. A step that only resets an environment does not count, as for the agent."""
    shape = (steps // env.num_envs, env.num_envs)
    actions = np.random.default_rng(0).integers(env.single_action_space.n, size=shape)
    env.reset(seed=0)
    while True:
        ends = []
        taken = seconds(partial(ends.extend, (env.step(row)[2] for row in actions)))
        yield (actions.size - np.sum(ends)) / taken


def cartpoles() -> gymnasium.vector.VectorEnv:
    return gymnasium.make_vec("CartPole-v1", 64, "vector_entry_point")


def cartpole_agent(steps: int) -> Iterator[float]:
    """MLP 64-64, 3-step returns, an update every 256 steps, epsilon at its final 0.05."""
    from parl_dqn import make_agent

    cadence = {"learn_every": 256, "epsilon_decay_steps": 0}
    agent = make_agent(
        cartpoles(), preset="default", hidden=(64, 64), **plain_settings(), **cadence
    )
    agent.fit(20_000, progress=False)
    return rates(partial(agent.fit, progress=False), steps)


if __name__ == "__main__":
    compare(
        {
            "peer: 64 bare CartPoles": lambda: bare(cartpoles(), 100_000),
            "an agent on 64 CartPoles": partial(cartpole_agent, 30_000),
        },
        "steps/s",
        more_is_better=True,
        rounds=25,
    )
