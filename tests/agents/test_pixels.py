import gymnasium
import numpy as np
import pytest
from agents.support import fit, outcome, stored
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformObservation
from toy_envs import Samples, Spot

from parl_dqn import make_agent

pytestmark = pytest.mark.filterwarnings("error:the environment did not repeat")

QUICK = {"memory_size": 500, "warmup_steps": 20, "batch_size": 4, "learn_every": 10}
TINY_ATARI = {**QUICK, "convs": [(4, 8, 8)], "hidden": [16], "sync_every": 5}


def colour_spot():
    space = Box(0, 255, (12, 12, 3), np.uint8)
    return TransformObservation(Spot(), lambda grey: np.array([grey, 0 * grey, grey]).T, space)


@pytest.mark.parametrize(("env", "history"), [(Spot, 2), (colour_spot, 1)])
def test_a_pixel_task_is_learnt(env, history):
    settings = {"gamma": 0, "lr": 3e-3, "n_step": 1, "batch_size": 16, "learn_every": 2}
    agent = make_agent(env(), history=history, hidden=[32], **{**QUICK, **settings})
    assert fit(agent, 800).evaluate(agent.env, 10).mean > 9  # guessing gets 2.5


@pytest.mark.parametrize(
    ("space", "history", "obs_shape"),
    [
        (Box(0, 255, (40, 30, 3), np.uint8), 1, (40, 30, 3)),
        (Box(0, 255, (3, 21, 33), np.uint8), 1, (3, 21, 33)),
        (Box(0, 255, (24, 24, 3), np.uint8), 2, (6, 24, 24)),
        (Box(0, 255, (64, 70), np.uint8), 3, (3, 64, 70)),
        (Box(0, 1, (7, 7, 2), np.float64), 1, (7, 7, 2)),
    ],
    ids=str,
)
def test_any_image_trains_with_a_cnn_that_fits(space, history, obs_shape):
    agent = make_agent(Samples(space), history=history, hidden=[8], **QUICK)
    assert agent.alg.model.obs_shape == obs_shape
    before, after = outcome(agent)[0], outcome(fit(agent, 40))[0]
    assert not any(np.array_equal(before[name], after[name]) for name in before if "weight" in name)
    obs = agent.memory.sample(8).obs
    assert obs.dtype == (np.uint8 if space.dtype == np.uint8 else np.float32)
    assert 0.9 * space.high.max() < obs.max() <= space.high.max()


def assert_resumes_exactly(agent, twin, path, more):
    agent.save_checkpoint(path)
    assert agent.steps not in agent.history.steps
    fit(agent, more)
    twin.load_checkpoint(path)
    np.testing.assert_equal(outcome(fit(twin, more)), outcome(agent))
    np.testing.assert_equal(tuple(twin.memory.sample(50)), tuple(agent.memory.sample(50)))


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.slow
def test_minatar_trains_and_resumes(tmp_path):
    pytest.importorskip("minatar")
    agent, twin = (make_agent("MinAtar/Breakout-v0", **QUICK) for _ in range(2))
    assert agent.alg.model.obs_shape == (10, 10, 4)
    assert_resumes_exactly(fit(agent, 103), twin, tmp_path / "checkpoint", 100)
    assert agent.alg.updates == 19 and set(stored(agent.memory).action) == set(range(6))


def test_pong_resumes_exactly_in_the_middle_of_a_game(tmp_path):
    pytest.importorskip("ale_py")
    agent, twin = (make_agent("ALE/Pong-v5", algo="per", num_envs=2, **TINY_ATARI) for _ in "ab")
    assert_resumes_exactly(fit(agent, 151), twin, tmp_path / "checkpoint", 100)
    assert agent.memory.nbytes < 2 * 84 * 84 * 500


def test_atari_scores_are_raw_and_for_whole_games(tmp_path):
    pytest.importorskip("ale_py")
    settings = {**TINY_ATARI, "memory_size": 2000, "n_step": 1, "warmup_steps": 10_000}
    agent, twin = (make_agent("ALE/Qbert-v5", **settings) for _ in range(2))
    fit(agent, 2000, callbacks=lambda agent: bool(agent.history.returns))
    (score,), (length,) = agent.history.returns, agent.history.lengths
    fit(agent, 20)
    assert_resumes_exactly(agent, twin, tmp_path / "checkpoint", 20)  # in a second game

    learnt = agent.memory.state_dict()["columns"]
    rewards, terminals = learnt["reward"][:length], learnt["terminal"][:length]
    assert terminals.sum() == 4 and terminals[-1]  # Q*bert has four lives
    assert set(rewards) == {0, 1} and score >= 25 * rewards.sum()  # the least that it pays


def test_ale_pys_own_vector_env_shares_frames():
    pytest.importorskip("ale_py")
    env = gymnasium.make_vec("ale_py:ALE/Pong-v5", 2, reward_clipping=False)
    agent = fit(make_agent(env, n_step=1, **TINY_ATARI), 60)
    sample = agent.memory.sample(50)
    np.testing.assert_array_equal(sample.obs[:, 1:], sample.next_obs[:, :-1])
    assert agent.memory.nbytes < 2 * 84 * 84 * 500
