"""Steps that are replayed with the goals that were later achieved."""

from collections import Counter

import gymnasium
import numpy as np
import paddle
import pytest
from agents.support import NEVER, fit
from gymnasium import spaces
from parl_users.support import ROOT

import parl_dqn
from parl_dqn import InputError, make_agent

BITS = f"{ROOT}/examples/bit_flipping.py:BitFlipping"
SMALL = {"hindsight": True, "hidden": (16,), "warmup_steps": 20, "batch_size": 8}


class Walk(gymnasium.Env):
    """It moves from 0 to 4 whatever it is told, and never gets to its goal of 9."""

    action_space = spaces.Discrete(2)

    def __init__(self, coded=False):
        place = spaces.Discrete(11, start=-1) if coded else spaces.Box(0, 9, (1,))
        self.observation_space = spaces.Dict(
            dict.fromkeys(("achieved_goal", "desired_goal"), place)
        )

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return self.shown(), {}

    def step(self, action):
        self.place += 1
        return self.shown(), float(self.place - 9), False, self.place == 4, {}

    def shown(self):
        return {"achieved_goal": self.place, "desired_goal": 9}

    def compute_reward(self, achieved, desired, info):
        return -np.linalg.norm(achieved - desired)  # of a whole batch, that is one number

    def compute_terminated(self, achieved, desired, info):
        return False


class Abstract(Walk):
    def compute_terminated(self, achieved, desired, info):
        raise NotImplementedError


def without(method):
    return type("Mute", (Walk,), {method: None})


class Ending(Walk):
    def compute_terminated(self, achieved, desired, info):
        return np.ravel(achieved == desired)


def windows(env, n_step, **env_args):
    """(place, goal, reward, next place, discount) of many draws."""
    settings = {"gamma": 0.5, "n_step": n_step, "warmup_steps": NEVER, "memory_size": 10}
    agent = fit(make_agent(env, env_args=env_args, **SMALL | settings), 16)
    ids = np.tile(np.arange(8, 12), 1000)  # the memory wraps within this episode
    rows = agent.memory.replayed(ids)
    obs, next_obs = (rows[name].reshape(len(ids), 2, -1) for name in ("obs", "next_obs"))
    obs, next_obs = (x.argmax(2) - 1 if env_args else x[:, :, 0] for x in (obs, next_obs))
    assert (obs[:, 1] == next_obs[:, 1]).all()
    assert set(agent.memory.step_ring.columns["reward"]) == {-5, -6, -7, -8}
    columns = *obs.T, rows["reward"], next_obs[:, 0], rows["discount"]
    return Counter(zip(*(column.tolist() for column in columns)))


@pytest.mark.parametrize("env_args", [{}, {"coded": True}])
def test_four_draws_in_five_get_a_goal_from_the_rest_of_their_episode(env_args):
    expected = {(place, 9, place - 8, place + 1, 0.5): 200 for place in range(4)}
    for place in range(4):
        for goal in range(place + 1, 5):
            expected[place, goal, place + 1 - goal, place + 1, 0.5] = 800 / (4 - place)
    assert windows(Walk, 1, **env_args) == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("env", [Walk, Ending])
def test_a_longer_return_is_summed_for_the_new_goal_and_ends_where_that_does(env):
    expected = set()
    for place in range(4):
        for goal in [*range(place + 1, 5), 9]:
            stop = min(place + 3, 4, goal if env is Ending else 4)
            reward = sum(
                -abs(at - goal) / 2**age for age, at in enumerate(range(place + 1, stop + 1))
            )
            ends = env is Ending and stop == goal
            expected.add((place, goal, reward, stop, 0 if ends else 0.5 ** (stop - place)))
    assert set(windows(env, 3)) == expected


def test_a_real_end_stays_one_and_a_method_may_be_set_on_the_instance():
    class Timed(Abstract):
        def step(self, action):
            obs, reward, _, is_over, info = super().step(action)
            return obs, reward, is_over, False, info

    (env := Timed()).compute_terminated = lambda achieved, desired, info: False
    _, _, _, next_obs, terminal = fit(make_agent(env, **SMALL), 30).memory.sample_batch(100)
    np.testing.assert_equal(terminal, next_obs[:, 0] == 4)


def test_compute_reward_may_know_only_the_goals_that_occur():
    class Tabled(Walk):
        def compute_reward(self, achieved, desired, info):
            return {(a, b): -abs(a - b) for a in range(10) for b in range(10)}[
                (*achieved, *desired)
            ]

    assert fit(make_agent(Tabled, **SMALL), 30).alg.updates == 3


def test_new_goals_are_told_apart_where_the_real_ones_barely_vary():
    class Precise(Walk):
        def shown(self):
            return {"achieved_goal": self.place, "desired_goal": 9 - 1e-4 * self.place}

    agent = fit(make_agent(Precise, **SMALL), 40)
    seen = agent.alg.model.trunk.scaled(paddle.to_tensor([[0.0, 1.0], [0.0, 2.0]])).numpy()
    assert 0.1 < seen[1, 1] - seen[0, 1] < 1


def test_it_flips_bits_that_plain_replay_does_not():
    def success(**settings):
        settings |= {"env_args": {"bits": 10}, "steps": 8000, "hidden": (64, 64), "learn_every": 2}
        agent = fit(make_agent(BITS, **settings), 8000)
        assert agent.alg.update_backend.describe() == "fused"
        return np.mean(agent.evaluate(BITS, 100).info["success"])

    assert success(hindsight=True) > 0.8 > 0.2 > success()


class Curious(Walk):
    def compute_reward(self, achieved, desired, info):
        return info["effort"]


@pytest.mark.parametrize(
    ("env", "settings", "cause"),
    [
        ("CartPole-v1", {}, "under achieved_goal and under desired_goal"),
        (without("compute_reward"), {}, "needs the environment's compute_reward"),
        (without("compute_terminated"), {}, r"compute_terminated\(achieved_goal.*return False if"),
        (Abstract, {}, "needs the environment's compute_terminated"),
        (Curious, {}, r"compute_reward reads info\['effort'\]"),
        (type("Terse", (Walk,), {"compute_reward": lambda *_, a: 0}), {}, "must take .achieved"),
        (Walk, {"recurrent": True}, "stored states"),
        (Walk, {"algo": "pqn"}, "PQN replays none"),
        (Walk, {"clip_rewards": True}, "clip_rewards"),
        (Walk, {"history": 2}, "changes the goals"),
    ],
)
def test_what_makes_no_sense_is_refused_before_anything_is_written(env, settings, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        parl_dqn.train(env, tmp_path / "run", hindsight=True, **settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("method", ["compute_reward", "compute_terminated"])
def test_a_new_environment_needs_the_methods_too(method):
    agent = fit(make_agent(Ending, **SMALL), 30)
    agent.env = without(method)()
    with pytest.raises(InputError, match=f"needs the environment's {method}"):
        fit(agent, 30)


def test_a_new_environment_need_not_take_batches_as_the_old_one_did():
    agent = fit(make_agent(Ending, **SMALL), 30)
    agent.env = Walk()
    assert not fit(agent, 30).memory.sample_batch(100)[4].any()


def test_rewards_that_compute_reward_does_not_give_are_refused():
    env = gymnasium.wrappers.TransformReward(Walk(), lambda reward: reward / 10)
    with pytest.raises(InputError, match=r"a step earned -0\.8, but compute_reward gives -8"):
        fit(make_agent(env, **SMALL), 30)


class Sparse(Ending):
    """Its methods take only batches."""

    def __init__(self, cost=0, prize=1, paid=None):
        super().__init__()
        self.cost, self.prize, self.paid = cost, prize, paid

    def step(self, action):
        obs, _, *rest = super().step(action)
        if self.paid and self.place == 4:
            return obs | {"desired_goal": 4}, self.paid, *rest
        return obs, -self.cost, *rest

    def compute_reward(self, achieved, desired, info):
        return np.where((achieved == desired).all(axis=1), self.prize, -self.cost)


@pytest.mark.parametrize("algo", ["dqn", "c51"])
@pytest.mark.parametrize(("cost", "prize"), [(0, 1), (0.001, 1), (1, 30)])
def test_a_prize_that_was_never_really_won_is_learnt_at_its_size(algo, cost, prize):
    settings = SMALL | {"env_args": {"cost": cost, "prize": prize}, "batch_size": 32, "gamma": 0.5}
    agent = fit(make_agent(Sparse, algo=algo, learn_every=1, lr=0.01, **settings), 1000)
    q = agent.q_values({"achieved_goal": 2, "desired_goal": 3})
    assert q == pytest.approx([prize] * 2, rel=0.2)


def test_a_rare_prize_that_compute_reward_does_not_give_is_refused():
    with pytest.raises(InputError, match="a step earned 100, but compute_reward gives 1 for"):
        fit(make_agent(Sparse, env_args={"paid": 100}, **SMALL), 30)


def test_a_sample_for_a_learn_of_ones_own_has_the_new_goals():
    agent = fit(make_agent(Sparse, **SMALL), 16)
    assert set(agent.memory.sample_batch(200)[0][:, 1]) == {1, 2, 3, 4, 9}


def test_a_learn_of_ones_own_has_the_rewards_checked_too():
    env = gymnasium.wrappers.TransformReward(Walk(), lambda reward: reward / 10)
    agent = make_agent(env, **SMALL)
    agent.learn = lambda: agent.alg.learn(*agent.memory.sample_batch(8))
    with pytest.raises(InputError, match=r"a step earned -0\.8, but compute_reward gives -8"):
        fit(agent, 30)
