"""PQN's steps a second on CartPole: Gymnasium's native vector form, against Rejax's all-JAX loop.

Both have a 64-64 network with LayerNorm, 32 environments of 64 steps, and 4 epochs of 16
minibatches. Compile time is left out.
"""

from collections.abc import Iterator
from functools import partial

from harness import compare, rates

ENVS, ROLLOUT, MINIBATCHES, EPOCHS = 32, 64, 16, 4
STEPS = 25 * ENVS * ROLLOUT


def ours() -> Iterator[float]:
    from parl_dqn import make_agent

    cadence = {"rollout_steps": ROLLOUT, "minibatches": MINIBATCHES, "epochs": EPOCHS}
    agent = make_agent("CartPole-v1", algo="pqn", hidden=(64, 64), num_envs=ENVS, **cadence)
    agent.fit(STEPS, progress=False)
    return rates(partial(agent.fit, progress=False), STEPS)


def peer() -> Iterator[float]:
    import jax
    from rejax import PQN

    cadence = {"num_steps": ROLLOUT, "num_minibatches": MINIBATCHES, "num_epochs": EPOCHS}
    algo = PQN.create(env="CartPole-v1", num_envs=ENVS, total_timesteps=500_000, **cadence)
    state = algo.init_state(jax.random.PRNGKey(0))

    @jax.jit
    def train(state):
        rollouts = STEPS // (ENVS * ROLLOUT)
        return jax.lax.fori_loop(0, rollouts, lambda _, now: algo.train_iteration(now), state)

    def take_steps(_: int) -> None:
        nonlocal state
        state = jax.block_until_ready(train(state))

    for _ in range(2):  # the first call changes the state's types, so the second compiles too
        take_steps(STEPS)
    return rates(take_steps, STEPS)


if __name__ == "__main__":
    compare({"peer: Rejax": peer, "parl_dqn": ours}, "steps/s", more_is_better=True, rounds=15)
