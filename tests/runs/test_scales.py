"""Observations and rewards of any size."""

import json
from functools import partial

import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from run_support import QUICK, cli, notices, quick_run, weights
from toy_envs import Cell, Counter, Prices, normalized_prices

from parl_dqn import DQN, MLP, DQNAgent, InputError, Proportional, load_agent, make_agent, resume
from parl_dqn.agents.input_scaling import statistics_of

DEAR = {"level": 3000.0, "spread": 10.0}


def fit(agent, steps):
    agent.fit(steps, progress=False)
    return agent


def test_large_observations_get_a_notice_and_are_learnt_once_normalized(tmp_path):
    raw = quick_run(Prices, tmp_path / "raw", 2000, env_args=DEAR, normalize_obs=False)
    assert "normalize_obs" in notices(raw)[0] and raw.summary["eval_mean"] < 8.5
    run = quick_run(Prices, tmp_path / "run", 2000, env_args=DEAR, normalize_obs=True)
    assert notices(run) == [] and "backend fused:" in (run.path / "train.log").read_text()
    assert "the backend is" not in (run.path / "train.log").read_text()
    assert load_agent(run.path).evaluate(Prices(**DEAR), 20).mean > 9.5


@pytest.mark.parametrize("algo", ["double", "iqn", "rainbow"])
@pytest.mark.filterwarnings("ignore:C51 does not know")
def test_the_statistics_are_those_of_every_observation_however_training_is_split(algo, tmp_path):
    build = partial(make_agent, Prices, env_args=DEAR, normalize_obs=True, algo=algo, **QUICK)
    whole, split = fit(build(), 456), build()
    fit(build(), 333).save_checkpoint(tmp_path / "half")
    split.load_checkpoint(tmp_path / "half")
    np.testing.assert_equal(fit(split, 123).get_weights(), whole.get_weights())
    mean, var, count = whole.alg.model.moments()
    seen = whole.memory.state_dict()["storage"]["pairs"][: int(count), 0].astype(float)
    assert count >= 198
    np.testing.assert_allclose([mean, var], [seen.mean(0), seen.var(0)], rtol=1e-4)


def test_an_image_is_normalized_by_channel_and_a_one_hot_code_not_at_all():
    mean = fit(make_agent(Cell, normalize_obs=True, **QUICK), 200).alg.model.moments()[0]
    assert (mean == mean[0, 0]).all() and mean[0, 0, 0] > mean[0, 0, 1] == 2
    model = fit(make_agent("FrozenLake-v1", normalize_obs=True, warmup_steps=50), 60).alg.model
    assert model.moments()[2] and not model.moments()[0].any() and (model.obs_factor == 1).all()


@pytest.mark.parametrize("pay", [5000.0, 0.002])
def test_rewards_of_any_size_are_learnt_as_at_1(pay, tmp_path):
    plain = quick_run(Prices, tmp_path / "plain", 1500, algo="per")
    run = quick_run(Prices, tmp_path / "run", 1500, algo="per", env_args={"pay": pay})
    assert (plain.summary["reward_scale"], run.summary["reward_scale"]) == (1, 1 / pay)
    assert run.summary["eval_mean"] / pay > 9.3 < plain.summary["eval_mean"]
    assert run.agent.history.returns[:20] == pytest.approx(
        pay * np.array(plain.agent.history.returns[:20])
    )
    q, expected = (load_agent(r.path, "last").alg.predict([1, 0]).numpy() for r in (run, plain))
    np.testing.assert_allclose(q, expected, atol=0.2)
    assert f"reward_scale is {1 / pay:g}" in (run.path / "train.log").read_text()


@pytest.mark.parametrize(
    ("rewards", "scale"),
    [((-1, -1, 100), 1), ((-0.001,) * 9 + (1,), 1), ((0,) * 150 + (4000,), 0.00025), ((0,), 1)],
)
def test_the_scale_waits_for_a_reward_and_stays_through_a_resume(rewards, scale, tmp_path):
    env = {"env_args": {"rewards": rewards, "length": 1}, "warmup_steps": 100}
    quick_run(Counter, tmp_path, 120, **env)
    assert resume(tmp_path, steps=400).summary["reward_scale"] == scale
    assert resume(tmp_path, steps=410).summary["reward_scale"] == scale


def test_an_agent_built_by_hand_scales_rewards_as_any_other():
    def first_loss(**options):
        agent = DQNAgent(DQN(MLP(1, 3), gamma=0), Counter(rewards=(1000.0,)), **options)
        return fit(agent, 10).learn()

    assert first_loss() < 5
    assert first_loss(reward_scale=1) == pytest.approx(1e6, rel=0.01)
    assert first_loss(reward_scale=0.1) == pytest.approx(1e4, rel=0.05)


def test_priorities_are_not_capped_and_beta_rises_over_the_run():
    agent = fit(make_agent("CartPole-v1", algo="per", steps=5000), 3000)
    priorities = agent.memory.sampler.tree.priorities[: len(agent.memory)]
    assert np.mean(priorities == priorities.max()) < 0.1 and priorities.max() > 1
    assert agent.memory.sampler.beta == pytest.approx(0.7, abs=0.002)
    assert Proportional().max_error is None


@pytest.mark.parametrize("settings", [{}, {"num_envs": 3, "history": 2, "normalize_obs": True}])
def test_gymnasiums_statistics_are_saved_and_frozen_in_evaluation(settings, tmp_path, capsys):
    given = {"env_args": DEAR, "wrappers": "NormalizeObservation", **settings}
    whole = quick_run(Prices, tmp_path / "whole", 2000, **given)
    assert statistics_of(whole.agent.alg.model) is None and len(notices(whole)) == bool(settings)
    quick_run(Prices, tmp_path / "split", 777, **given)
    split = resume(tmp_path / "split", steps=2000)
    assert weights(split.path) == weights(whole.path)

    capsys.readouterr()
    assert cli("eval", whole.path, "--json", "--seed", 0) == 0
    assert json.loads(capsys.readouterr().out)["mean"] == whole.summary["eval_mean"] > 9
    agent = load_agent(whole.path)
    before = agent.env.get_wrapper_attr("obs_rms").mean.copy()
    agent.evaluate(agent.env, 2)
    assert (agent.env.get_wrapper_attr("obs_rms").mean == before).all()
    np.testing.assert_allclose(before, 3000, atol=1)


ENVS = {
    "single": lambda: wrappers.NormalizeReward(normalized_prices()),
    "async": lambda: AsyncVectorEnv([normalized_prices] * 2),
    "vector": lambda: wrappers.vector.NormalizeObservation(
        SyncVectorEnv([partial(Prices, **DEAR)] * 2)
    ),
}


@pytest.mark.parametrize("make", ENVS.values(), ids=ENVS)
@pytest.mark.filterwarnings("error:.*unbroken run", "ignore:.*NormalizeReward")
def test_an_agents_own_files_have_those_statistics_too(make, tmp_path):
    agent, resumed, restored = (make_agent(make(), **QUICK) for _ in range(3))
    fit(agent, 1205).save_checkpoint(tmp_path / "checkpoint")
    agent.save(tmp_path / "weights")
    scores = agent.evaluate(normalized_prices(), 5, seed=0)
    restored.restore(tmp_path / "weights")
    assert restored.evaluate(normalized_prices(), 5, seed=0) == scores and scores.mean > 9
    resumed.load_checkpoint(tmp_path / "checkpoint")
    np.testing.assert_equal(fit(resumed, 50).get_weights(), fit(agent, 50).get_weights())
    with pytest.raises(InputError, match="this one does not"):
        agent.evaluate(Prices(**DEAR), 1)
    for one in (agent, resumed, restored):
        one.env.close()


def test_under_normalize_reward_evaluation_is_raw_and_a_notice_says_that_training_is_not(tmp_path):
    run = quick_run(Counter, tmp_path, env_args={"rewards": [7.0]}, wrappers="NormalizeReward")
    assert run.summary["eval_mean"] == pytest.approx(21) and "NormalizeReward" in notices(run)[0]


def test_weights_are_not_used_without_the_wrapper_that_they_were_trained_under(tmp_path):
    run = quick_run(normalized_prices(), tmp_path)
    for use in (partial(load_agent, run, env=Prices()), partial(make_agent, Prices, init_from=run)):
        with pytest.raises(InputError, match="under NormalizeObservation, which this env"):
            use()
    with pytest.raises(InputError, match="under NormalizeObservation"):
        make_agent(Prices, **QUICK).restore(run.path / "best.npz")


def test_a_normalized_model_says_where_the_users_own_is():
    with pytest.raises(AttributeError, match="write model.network.head"):
        _ = make_agent(Prices, normalize_obs=True).alg.model.head
