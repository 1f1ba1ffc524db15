"""Windows over linked steps, however those arrived, against the definitions."""

import copy

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from parl_dqn import ReplayMemory
from parl_dqn.memory.queue import StepQueue
from parl_dqn.memory.record import select
from parl_dqn.memory.windows import lambda_returns

GAMMA, COUNT = 0.9, 200


def raw_steps(rng, envs):
    """Row i shows i, and then i + 0.5."""
    ended, env = rng.random(COUNT) < 0.2, rng.integers(envs, size=COUNT)
    so_far, length = [0] * envs, []
    for index, over in zip(env, ended):
        length.append(so_far[index] + 1)
        so_far[index] = 0 if over else length[-1]
    obs = np.arange(COUNT, dtype=np.float32)[:, None]
    return {
        **{"obs": obs, "next_obs": obs + 0.5, "action": rng.integers(3, size=COUNT)},
        **{"reward": rng.normal(size=COUNT), "terminal": ended & (rng.random(COUNT) < 0.5)},
        **{"next_mask": rng.random((COUNT, 3)) < 0.5, "opponent_next": rng.random(COUNT) < 0.5},
        **{"length": np.array(length), "score": np.zeros(COUNT), "ended": ended, "env": env},
    }


def filled(rng, steps, envs, size, most):
    """In chunks of any size, with a checkpoint now and then."""

    def empty():
        return ReplayMemory(size, 1), StepQueue(envs, np.zeros(1, np.float32), ())

    (memory, queue), start = empty(), 0
    while start < COUNT:
        stop = start + rng.integers(1, most + 1)
        queue.put(select(steps, slice(start, stop)))
        queue.counted, start = queue.end, stop
        memory.store_steps(queue.take(), queue, False, False)
        if rng.random() < 0.1:
            saved, (memory, queue) = (
                copy.deepcopy([memory.state_dict(), queue.state_dict()]),
                empty(),
            )
            memory.load_state_dict(saved[0])
            queue.load_state_dict(saved[1])
            queue.linked_in = memory.step_ring.identity
    memory.set_window(1, GAMMA)
    return memory


def rest_of_episode(steps, first):
    rows = [row for row in range(first, COUNT) if steps["env"][row] == steps["env"][first]]
    return rows[: steps["ended"][rows].argmax() + 1] if steps["ended"][rows].any() else rows


def by_definition(steps, first, n):
    span, total, factor = rest_of_episode(steps, first)[:n], 0.0, 1.0
    for row in span:
        total += factor * steps["reward"][row]
        factor *= -GAMMA if steps["opponent_next"][row] else GAMMA
    last = span[-1]
    discount = 0 if steps["terminal"][last] else factor
    return (
        first,
        steps["action"][first],
        total,
        last + 0.5,
        discount,
        len(span),
        *steps["next_mask"][last],
    )


@given(
    *(st.integers(0, 999), st.integers(1, 6), st.integers(1, 5)),
    *(st.sampled_from([7, 64, 500]), st.sampled_from([1, 3, 40, 300])),
)
def test_n_step_returns_are_those_of_the_definition(seed, n, envs, size, most):
    rng = np.random.default_rng(seed)
    memory = filled(rng, steps := raw_steps(rng, envs), envs, size, most)
    ids = np.array(memory.step_ring.ids)
    rows = memory.windows_at(ids, n)
    names = "obs", "action", "reward", "next_obs", "discount", "steps", "next_mask"
    found = np.column_stack([rows[name] for name in names])
    assert len(ids) == min(size, COUNT)
    np.testing.assert_allclose(found, [by_definition(steps, id, n) for id in ids], atol=1e-5)


@given(st.integers(0, 999), st.integers(1, 5), st.sampled_from([7, 64]))
def test_lambda_returns_are_those_of_the_definition(seed, envs, size):
    rng = np.random.default_rng(seed)
    memory = filled(rng, steps := raw_steps(rng, envs), envs, size, 40)
    first, (target, reward, discount) = COUNT - size, rng.normal(size=(3, size))

    def expected(rows):
        row = rows[0] - first
        if len(rows) == 1:
            return target[row]
        return 0.3 * target[row] + 0.7 * (reward[row] + discount[row] * expected(rows[1:]))

    found = lambda_returns(memory.step_ring, target, reward, discount, 0.7)
    wanted = [expected(rest_of_episode(steps, id)) for id in memory.step_ring.ids]
    np.testing.assert_allclose(found, wanted)


def test_rows_that_came_summed_have_no_links():
    memory = ReplayMemory(9, 1)
    memory.append([0], 0, 5.0, [3], False, steps=3)
    memory.append([3], 0, 7.0, [4], False)
    memory.set_window(4, 0.5)
    rows = memory.windows_at(np.arange(2), 4)
    assert (rows["reward"].tolist(), rows["discount"].tolist()) == ([5, 7], [0.125, 0.5])
