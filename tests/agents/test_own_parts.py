"""Steps move in batches, and a user's own code is still called for each."""

import copy

import gymnasium
import numpy as np
import pytest
from agents.support import NEVER, fit, outcome, small_agent, stored, whole_state
from gymnasium.vector import SyncVectorEnv

from parl_dqn import DQNAgent, EpsilonGreedy, Exploration, Proportional, ReplayMemory

ENVS = {
    "one": lambda: gymnasium.make("CartPole-v1"),
    "sync": lambda: SyncVectorEnv([ENVS["one"]] * 3),
    "native": lambda: gymnasium.make_vec("CartPole-v1", 3, "vector_entry_point"),
}


@pytest.fixture(params=ENVS)
def env(request):
    return ENVS[request.param]


@pytest.mark.parametrize("n_step", [1, 3])
def test_a_callback_sees_each_step_and_changes_nothing(env, n_step):
    seen, options = [], {"n_step": n_step, "learn_every": 7, "sampler": Proportional}

    def note(agent):
        seen.append((agent.steps, agent.alg.updates, len(agent.memory), agent.history.steps[-1:]))

    watched = fit(small_agent(env(), **options), 140, callbacks=note)
    np.testing.assert_equal(
        whole_state(watched), whole_state(fit(small_agent(env(), **options), 140))
    )
    steps, updates, sizes, last_ends = zip(*seen)
    assert steps == tuple(range(1, 141))
    assert updates == tuple(max(0, step // 7 - 2) for step in steps)
    assert all(0 <= step - size <= 3 * (n_step - 1) for step, size in zip(steps, sizes))
    assert all(last_ends[end - 1] == [end] for end in watched.history.steps)


class Worst(Exploration):
    def __init__(self):
        self.calls = []

    def choose(self, q, step, rng):
        self.calls.append((q.shape, step, int(q.argmin())))
        return q.argmin()


class WorstEpsilon(EpsilonGreedy):
    __init__, choose = Worst.__init__, Worst.choose


@pytest.mark.parametrize("rule", [Worst, WorstEpsilon])
def test_a_rule_chooses_every_action_from_its_own_row(env, rule):
    agent = fit(small_agent(env(), exploration=rule(), warmup_steps=0), 90)
    shapes, steps, actions = zip(*agent.exploration.calls[:90])
    assert set(shapes) == {(2,)} and all(0 <= i - step < 3 for i, step in enumerate(steps))
    assert stored(agent.memory).action.tolist() == list(actions)


def test_an_override_of_sample_gets_each_environments_own_observation(env):
    agent = small_agent(env())
    agent.sample = lambda obs: int(obs[2] > 0)
    sample = stored(fit(agent, 140).memory)
    np.testing.assert_array_equal(sample.action, sample.obs[:, 2] > 0)


def test_an_override_of_learn_makes_every_update(env):
    agent, calls = small_agent(env(), learn_every=10, updates_per_learn=2), []
    agent.learn = lambda: calls.append((agent.steps, len(agent.memory)))
    assert fit(agent, 45).alg.updates == 0
    assert calls == [(steps, steps) for steps in (20, 20, 30, 30, 40, 40)]


def test_an_override_of_observe_reshapes_what_an_own_loop_stores():
    class Doubling(DQNAgent):
        def observe(self, obs, act, reward, *rest):
            super().observe(obs, act, 2 * reward, *rest)

    agent = Doubling(small_agent().alg, "CartPole-v1", warmup_steps=4, learn_every=2)
    for step in range(6):
        agent.observe(np.full(4, step), 0, 1.5, np.full(4, step + 1), step == 5, False)
    assert (agent.steps, agent.alg.updates, agent.history.returns) == (6, 2, [18])


def test_a_sampler_hears_of_each_transition(env):
    class Noting(Proportional):
        def add(self, id):
            super().add(id)
            ids.append(id)

    ids = []
    agent = fit(small_agent(env(), sampler=Noting), 200)
    assert ids == list(range(200))
    plain = fit(small_agent(env(), sampler=Proportional), 200)
    np.testing.assert_equal(outcome(agent), outcome(plain))


class OwnAppend(ReplayMemory):
    def append(self, obs, act, reward, *rest, **keywords):
        super().append(obs, act, -reward, *rest, **keywords)


class OwnExtend(ReplayMemory):
    def extend(self, obs, action, reward, *rest, **keywords):
        super().extend(obs, action, -reward, *rest, **keywords)


@pytest.mark.parametrize("memory", [OwnAppend, OwnExtend])
def test_a_memorys_own_way_of_storing_is_used(env, memory):
    own, plain = (
        stored(fit(small_agent(env(), memory=kind(99), n_step=2, warmup_steps=NEVER), 60).memory)
        for kind in (memory, ReplayMemory)
    )
    np.testing.assert_equal(own, plain._replace(reward=-plain.reward))


def test_a_copy_of_an_agent_goes_its_own_way_to_the_same_weights(env):
    agent = fit(small_agent(env(), n_step=3), 50)
    twin = copy.deepcopy(agent)
    np.testing.assert_equal(outcome(fit(twin, 50)), outcome(fit(agent, 50)))
