"""Several discounts are learnt at once, and the agent acts by the one that scores best."""

import copy

import gymnasium
import numpy as np
import paddle
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from gymnasium.wrappers import TransformAction
from run_support import summary

from parl_dqn import DQN, DQNAgent, InputError, load_agent, make_agent, pick, train
from parl_dqn.models.recurrent import head_of
from parl_dqn.models.values import rescale

HORIZONS = 0.5, 0.8, 0.99
SMALL = {"hidden": (32, 32), "warmup_steps": 200, "epsilon_decay_steps": 1000, "horizons": HORIZONS}


class Wait(gymnasium.Env):
    """Take 1 now, or `later` after 6 more steps."""

    observation_space, action_space = Box(0, 7, (1,)), Discrete(2)

    def __init__(self, later=2.0):
        self.later = later

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        takes, done = self.time == 1 and action == 0, self.time == 7
        return (
            np.float32([self.time]),
            1.0 if takes else self.later * done,
            takes or done,
            False,
            {},
        )


def fit(agent, steps):
    agent.fit(steps, progress=False)
    return agent


def by_horizon(model, obs):
    output = head_of(model).value_output
    output.picks = False
    values = model(paddle.to_tensor(np.float32(obs))).numpy()
    output.picks = True
    return values


def test_each_horizon_learns_its_own_values():
    agent = fit(make_agent(Wait, steps=8000, sync_every=5, **SMALL), 8000)
    expected = [[1] * 3, 2 * np.power(HORIZONS, 6)]
    np.testing.assert_allclose(by_horizon(agent.alg.model, [[0]])[0], expected, atol=0.08)
    assert agent.alg.backend == "fused" and agent.alg.gamma == 0.99
    assert agent.alg.predict(np.float32([0])).numpy() == pytest.approx([1, 1.88], abs=0.08)


class Hoarding(Wait):
    """Waiting pays on and on, but the time limit comes first. Only a short horizon takes the 1."""

    def step(self, action):
        self.time += 1
        if self.time == 1 and action == 0:
            return np.float32([0]), 1.0, True, False, {}
        return np.float32([1]), 0.1, False, self.time == 4, {}


@pytest.mark.parametrize(
    "settings", [{}, {"num_envs": 4}, {"algo": "munchausen"}, {"recurrent": True}], ids=str
)
@pytest.mark.parametrize(("env", "score", "gammas"), [(Wait, 2, [0.99]), (Hoarding, 1, [0.5, 0.8])])
def test_the_horizon_that_scores_best_is_chosen(env, score, gammas, settings):
    quick = {"sync_every": 5, "learn_every": 4, **SMALL, **settings}
    quick |= {"sequence_length": 4, "burn_in": 0} if "recurrent" in settings else {}
    agent = fit(make_agent(env, **quick), 6000)
    assert agent.alg.gamma in gammas and agent.evaluate(env(), 2).mean == score


def test_a_loop_of_ones_own_chooses_as_fit_does():
    agent, env = make_agent(Hoarding, sync_every=5, **SMALL), Hoarding()
    obs = env.reset()[0]
    for _ in range(6000):
        next_obs, reward, *ends, _ = env.step(action := agent.sample(obs))
        agent.observe(obs, action, reward, next_obs, *ends)
        obs = env.reset()[0] if any(ends) else next_obs
    assert agent.alg.gamma < 0.99


def test_an_agent_that_never_tries_a_horizon_keeps_the_usual_one():
    agent, env = make_agent(Hoarding, **SMALL), Hoarding()
    for step in range(3000):
        agent.observe(env.reset()[0], 0, -step, np.float32([0]), True, False)
    assert agent.alg.gamma == 0.99


@pytest.mark.parametrize("backend", ["fused", "paddle"])
def test_the_loss_is_the_weighted_sum_of_each_horizons(backend):
    agent = fit(make_agent(Wait, backend=backend, n_step=1, **SMALL), 600)
    alg, batch = agent.alg, agent.memory.sample(16)
    q, online = (by_horizon(alg.model, obs) for obs in (batch.obs, batch.next_obs))
    best = online.argmax(1)[:, None]
    value = np.take_along_axis(by_horizon(alg.target_model, batch.next_obs), best, 1)[:, 0]
    target = batch.reward[:, None] + np.outer(1 - batch.terminal, HORIZONS) * value
    errors = q[np.arange(16), batch.action] - target
    expected = (errors**2 @ alg.value_scaling.shares.numpy()).mean()
    assert float(alg.learn(*batch[:5])) == pytest.approx(expected, rel=1e-3)


def test_each_horizon_sums_the_rewards_of_a_window_by_its_own_discount():
    class Trickle(Wait):
        def step(self, action):
            self.time += 1
            return np.float32([self.time]), float(self.time), self.time == 7, False, {}

    agent = make_agent(Trickle, steps=8000, sync_every=5, **SMALL | {"horizons": (0.9, 0.99)})
    values = by_horizon(fit(agent, 8000).alg.model, [[0]])[0]
    expected = [sum(gamma**t * (t + 1) for t in range(7)) for gamma in (0.9, 0.99)]
    np.testing.assert_allclose(values, [expected] * 2, atol=0.15)
    assert agent.n_step > 1 and "update" in agent.memory.step_ring.bound


def test_n_step_follows_the_chosen_horizon_until_it_is_given(tmp_path):
    agent, steps = make_agent(Wait), []
    for index in range(4):
        agent.alg.act_by_horizon(index)
        steps.append(agent.n_step)
    agent.save_checkpoint(tmp_path / "long")
    (again := make_agent(Wait)).load_checkpoint(tmp_path / "long")
    steps.append(again.n_step)
    again.alg.act_by_horizon(0)
    assert [*steps, again.n_step] == [1, 2, 3, 3, 3, 1]
    assert (
        make_agent(Wait, n_step=1).n_step == 1 < len(make_agent(Wait, n_step=1).settings.horizons)
    )


def test_rewards_that_a_user_has_summed_teach_only_their_own_horizon():
    agent = fit(make_agent(Wait, **SMALL), 300)
    batch = agent.memory.sample(64)
    agent.alg.learn(*batch[:5], steps=batch.steps)
    assert batch.steps.max() > 1 and not agent.alg.value_scaling.learns_all


def test_hooks_see_one_value_an_action_and_each_horizons_discount():
    seen = []

    class Looking(DQN):
        def td_loss(self, out, batch, target):
            seen.append((out.shape, batch.obs.shape, batch.discount.numpy().tolist()))
            return (error := pick(out, batch.action) - target) ** 2, error.abs()

    alg = make_agent(Wait, algo=Looking, **SMALL).alg
    rows = {"obs": np.float32([[0]]), "action": np.int32([1]), "reward": np.float32([0])}
    alg.batch_loss(rows | {"next_obs": rows["obs"], "discount": np.float32([0.99]), "weight": [1]})
    assert seen == [([3, 2], [3, 1], pytest.approx(HORIZONS))]


@pytest.mark.parametrize("settings", [{}, {"dueling": True, "noisy": True}, {"dueling": False}])
def test_a_new_scale_changes_no_value(settings):
    model, obs = make_agent(Wait, **SMALL, **settings).alg.model, [[0], [3]]
    before = by_horizon(model, obs)
    rescale(head_of(model), np.array([5.0, -2, 0.1]), np.array([0.1, 30, 2]))
    np.testing.assert_allclose(by_horizon(model, obs), before, atol=1e-4)


@pytest.mark.parametrize("num_envs", [1, 3])
@pytest.mark.parametrize("branches", [False, True])
def test_where_a_fit_or_a_checkpoint_cuts_in_changes_nothing(num_envs, branches, tmp_path):
    def make():
        env = gymnasium.make("CartPole-v1")
        return TransformAction(env, lambda a: a[0], MultiDiscrete([2, 3])) if branches else env

    whole, parts, again = (make_agent(make, num_envs=num_envs, **SMALL) for _ in range(3))
    parts.fit(1111, progress=False, callbacks=lambda _: None)
    parts.save_checkpoint(tmp_path / "half")
    again.load_checkpoint(tmp_path / "half")
    for agent in (copy.deepcopy(parts), again):
        np.testing.assert_equal(
            fit(agent, 889).get_weights(), fit(whole, 2000 - whole.steps).get_weights()
        )
    assert whole.training_loop.policy.horizons.state_dict()["sums"][0].all()


@pytest.mark.parametrize("settings", [{"gamma": 0.7}, {"n_step": 3}, {"algo": "double"}], ids=str)
def test_a_given_gamma_or_n_step_is_obeyed(settings):
    agent = fit(make_agent(Hoarding, warmup_steps=100, **settings), 1500)
    assert (agent.alg.gamma, agent.n_step) == (
        settings.get("gamma", 0.99),
        settings.get("n_step", 1),
    )
    assert agent.settings.horizons == ()


def test_so_is_one_that_is_set_later():
    agent = fit(make_agent(Wait, steps=8000, sync_every=5, **SMALL), 1000)
    agent.alg.gamma = 0.7
    q = fit(agent, 7000).alg.predict(np.float32([0])).numpy()
    assert agent.alg.gamma == 0.7 and q == pytest.approx([1, 2 * 0.7**6], abs=0.08)


def test_a_run_tells_its_choice_and_its_weights_keep_it(tmp_path):
    run = train(Hoarding, tmp_path, steps=6000, sync_every=5, visualdl=False, **SMALL)
    gamma = load_agent(tmp_path).alg.gamma
    assert gamma < 0.99 and f"gamma is {gamma}" in (tmp_path / "train.log").read_text()
    assert summary(tmp_path)["gamma"] == run.agent.alg.gamma < 0.99
    assert isinstance(make_agent(Hoarding, init_from=tmp_path, algo="per"), DQNAgent)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"algo": "c51"}, "one value an action"),
        ({"algo": "pqn"}, "replays"),
        ({"horizons": [0.9]}, "a single one is gamma"),
        ({"horizons": [0.9, 1]}, "less than 1"),
    ],
)
def test_horizons_that_cannot_be_learnt_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        make_agent(Wait, **SMALL | settings)
