"""Acting from many threads, and a memory with one thread at each end."""

import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import paddle
import pytest

from parl_dqn import Proportional, RankBased, ReplayMemory, SharedFrames, Uniform, make_agent


@pytest.fixture(autouse=True)
def switching_often():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("backend", ["fused", "paddle"])
def test_threads_get_the_actions_that_one_would_while_another_explores(backend):
    agent = make_agent("CartPole-v1", noisy=True, warmup_steps=0, backend=backend)
    observations = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
    expected = [*map(agent.predict, observations)]
    with ThreadPoolExecutor(4) as pool:
        ways = agent.predict, agent.sample, agent.predict, agent.sample
        first, _, second, _ = pool.map(lambda act: [*map(act, observations)], ways)
    assert first == second == expected and len(set(expected)) == 2


def test_what_another_thread_changes_inside_fit_is_seen_at_the_next_step(monkeypatch):
    env = gymnasium.make("CartPole-v1")
    settings = {"warmup_steps": 0, "epsilon_start": 0, "epsilon_end": 0}
    agent, actions, step = make_agent(env, **settings), [], type(env.unwrapped).step
    last = agent.alg.model.head[-1]

    def prefer(action):
        values = paddle.to_tensor([1.0 - action, action], "float32")
        last.forward = lambda x: x[:, :2] * 0 + values

    def waiting_for_a_thread(self, action):
        actions.append(action)
        if len(actions) == 20:
            pool.submit(prefer, 1).result()
        return step(self, action)

    monkeypatch.setattr(type(env.unwrapped), "step", waiting_for_a_thread)
    with ThreadPoolExecutor(1) as pool:
        prefer(0)
        agent.fit(24, progress=False)
    assert actions == [0] * 20 + [1] * 4


@pytest.mark.parametrize("sampler", [Uniform, Proportional, RankBased])
def test_one_thread_appends_while_another_samples(sampler):
    memory = ReplayMemory(32, sampler=sampler(), storage=SharedFrames(1, window=2))

    def append(count):
        for index in range(count):
            obs = np.full((1, 40, 40), index % 200, np.uint8)
            memory.append(obs, index % 200, 0.0, obs + 1, False)

    append(1)
    with ThreadPoolExecutor(1) as pool:
        appending = pool.submit(append, 3000)
        while not appending.done():
            batch = memory.sample(16)
            memory.update_priorities(batch.ids, batch.action)
            assert (batch.obs[:, 0, -1, -1] == batch.action).all()
            assert (batch.next_obs[:, 0, 0, 0] == batch.action + 1).all()
        appending.result()
