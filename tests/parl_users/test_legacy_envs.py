"""Environments with the older interface, and CompatWrapper. None of this needs gym."""

import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from parl_dqn import DQN, MLP, DQNAgent, InputError, make_agent
from parl_dqn.env import CompatWrapper, is_gym_version_ge
from parl_dqn.env.make import as_env


class OldCounter:
    """Counts 0, 1, 2 beside a random number, and is then done."""

    observation_space = spaces.Box(0, 9, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, last_info=None):
        self.last_info, self.rng = last_info or {}, np.random.default_rng()

    def seed(self, seed):
        self.rng = np.random.default_rng(seed)

    def reset(self):
        self.obs = np.array([0, self.rng.random()])
        return self.obs

    def step(self, action):
        self.obs = self.obs + np.array([1, 0])
        done = self.obs[0] == 2
        return self.obs, 1, done, self.last_info if done else {}


class RebasedCounter(OldCounter, gymnasium.Env):
    pass


class LimitedCounter(OldCounter):
    _max_episode_steps = 2


class OldWrapper:
    def __init__(self, env):
        self.env, self.step = env, env.step
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def reset(self, **kwargs):
        return self.env.reset(**kwargs)


def replayed(env, steps, obs_dim=2, seed=0):
    agent = DQNAgent(DQN(MLP(obs_dim, 2)), env, n_step=1, seed=seed)
    agent.fit(steps, progress=False)
    return agent.memory.sample(200)


@pytest.mark.parametrize(
    "env, terminal",
    [
        (OldCounter(), True),
        (OldCounter({"TimeLimit.truncated": True}), False),
        (RebasedCounter({"TimeLimit.truncated": True}), False),
        (OldWrapper(LimitedCounter()), False),
        (LimitedCounter({"TimeLimit.truncated": False}), True),
    ],
)
def test_only_a_real_end_is_stored_as_terminal(env, terminal):
    rows = replayed(env, 6)
    assert set(zip(rows.next_obs[:, 0], rows.terminal)) == {(1, False), (2, terminal)}


def test_an_old_environment_is_seeded_through_its_wrapper():
    one, again, other = (
        set(replayed(OldWrapper(OldCounter()), 6, seed=seed).obs[:, 1]) for seed in (1, 1, 2)
    )
    assert one == again != other
    assert len(one) == 3


def test_evaluating_on_the_training_environment_does_not_derail_training():
    env = OldCounter()
    agent = make_agent(env, n_step=1)
    agent.fit(1, progress=False)
    assert agent.evaluate(env, 2).returns == [2, 2]
    agent.fit(3, progress=False)
    assert agent.history.lengths == [2, 2]


def test_an_observation_that_looks_like_obs_and_info_is_kept_whole():
    class Pairs(OldCounter):
        observation_space = spaces.Tuple([spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(2))])

        def reset(self):
            return 1, {"a": 0}

    assert as_env(Pairs()).reset() == ((1, {"a": 0}), {})


def test_what_is_no_environment_is_told_what_it_needs():
    with pytest.raises(InputError, match="observation_space"):
        as_env(object())


def short_cartpole():
    return CompatWrapper(gymnasium.make("CartPole-v1", max_episode_steps=4))


def test_compat_wrapper_gives_each_episode_its_whole_time_and_tells_of_the_limit():
    env = short_cartpole()
    env.reset()
    env.step(0)  # an episode that is broken off
    env.reset()
    ends = [env.step(step % 2)[2:] for step in range(4)]
    assert [(done, info["TimeLimit.truncated"]) for done, info in ends] == [
        *[(False, False)] * 3,
        (True, True),
    ]


def test_compat_wrappers_seed_repeats_a_run_of_different_starts():
    def starts():
        env = short_cartpole()
        env.seed(5)
        return [env.reset()[0] for _ in range(3)]

    assert starts() == starts()
    assert len(set(starts())) == 3


def test_compat_wrapper_shows_an_int_action_count_and_the_inner_attributes():
    env = short_cartpole()
    assert type(env.action_space.n) is int and env.action_space.sample() in (0, 1)
    assert (env._max_episode_steps, env.gravity, env.spec.id) == (4, 9.8, "CartPole-v1")
    assert not hasattr(env, "no_such_thing")


@pytest.mark.parametrize("wrap", [lambda env: env, gymnasium.Wrapper, CompatWrapper])
def test_a_compat_wrapped_environment_goes_into_the_agent(wrap):
    assert not replayed(wrap(short_cartpole()), 12, obs_dim=4).terminal.any()


def test_versions_compare_as_numbers(monkeypatch):
    monkeypatch.delitem(sys.modules, "gym", raising=False)
    monkeypatch.setattr(gymnasium, "__version__", "1.10.0")
    asked = ("0.26.0", "1.9", "1.10", "1.10.1")
    assert [is_gym_version_ge(version) for version in asked] == [True, True, True, False]
