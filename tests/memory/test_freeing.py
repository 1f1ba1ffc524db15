"""A dropped agent frees its replay memory at once, without the garbage collector."""

import copy
import gc
import weakref

import numpy as np
import pytest

from parl_dqn import make_agent, train


@pytest.fixture(autouse=True)
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize(
    "settings",
    [{}, {"algo": "per", "num_envs": 2}, {"algo": "pqn", "num_envs": 2}, {"recurrent": True}],
    ids=str,
)
def test_a_dropped_agent_frees_its_memory(settings):
    agent = make_agent("CartPole-v1", warmup_steps=20, **settings)
    agent.fit(64, eval_env="CartPole-v1", eval_every=30, eval_episodes=1)
    memory = weakref.ref(agent.memory)
    del agent
    assert memory() is None


def test_a_dropped_run_frees_its_memory(tmp_path):
    run = train("CartPole-v1", steps=40, warmup_steps=20, eval_episodes=1, out=tmp_path / "run")
    memory = weakref.ref(run.agent.memory)
    del run
    assert memory() is None


def test_a_copy_outlives_its_original():
    agent, twin = (make_agent("CartPole-v1", warmup_steps=20, seed=0) for _ in range(2))
    agent = copy.deepcopy(agent)
    for each in (agent, twin):
        each.fit(40, progress=False)
    assert agent.steps == 40
    np.testing.assert_equal(agent.get_weights(), twin.get_weights())
