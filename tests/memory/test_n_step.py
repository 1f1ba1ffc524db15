"""n-step returns over batches of any size, against the definition."""

import copy
from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from parl_dqn.memory.n_step import NStepReturns
from parl_dqn.memory.transitions import blank_steps

ALG = SimpleNamespace(gamma=0.9)


def raw_steps(rng, count, envs):
    """Row i shows i, and then i + 0.5."""
    ended, env = rng.random(count) < 0.2, rng.integers(envs, size=count)
    so_far, length = [0] * envs, []
    for index, over in zip(env, ended):
        length.append(so_far[index] + 1)
        so_far[index] = 0 if over else length[-1]
    obs = np.arange(count, dtype=np.float32)[:, None]
    return blank_steps(count, (1,), np.float32)._replace(
        obs=obs,
        next_obs=obs + 0.5,
        action=rng.integers(3, size=count),
        reward=rng.normal(size=count),
        terminal=ended & (rng.random(count) < 0.5),
        next_mask=rng.random((count, 3)) < 0.5,
        length=np.array(length),
        ended=ended,
        env=env,
    )


def by_definition(steps, n):
    for first, env in enumerate(steps.env):
        span = [row for row in range(first, len(steps.env)) if steps.env[row] == env][:n]
        if steps.ended[span].any():
            span = span[: steps.ended[span].argmax() + 1]
        elif len(span) < n:
            continue
        total = sum(ALG.gamma**age * steps.reward[row] for age, row in enumerate(span))
        last = span[-1]
        ends = last + 0.5, steps.terminal[last], len(span), *steps.next_mask[last]
        yield first, steps.action[first], total, *ends


@given(st.integers(0, 999), st.integers(1, 6), st.integers(1, 5), st.sampled_from([1, 3, 40, 300]))
def test_any_split_into_batches_gives_the_returns_of_the_definition(seed, n, envs, most):
    rng = np.random.default_rng(seed)
    steps, returns, found, start = raw_steps(rng, 300, envs), NStepReturns(n, envs), [], 0
    while start < 300:
        stop = start + rng.integers(1, most + 1)
        rows = returns.push(steps.select(slice(start, stop)), ALG, False, False)
        found += np.column_stack(rows[:7]).tolist()
        if rng.random() < 0.1:
            saved, returns = copy.deepcopy(returns.state_dict()), NStepReturns(n, envs)
            returns.load_state_dict(saved)
        start = stop
    np.testing.assert_allclose(sorted(found), list(by_definition(steps, n)), atol=1e-6)
