import gymnasium
import numpy as np
import pytest
from parl_users.support import run_block

from parl_dqn import InputError, make_agent
from parl_dqn.env import CompatWrapper, is_gym_version_ge
from parl_dqn.env.make import as_env


def test_the_docs_example_trains_with_the_ids_preset(gym):
    agent = run_block("parl.md", "import gym\n").agent
    assert agent.settings.preset == "CartPole-v1"
    assert agent.alg.updates > 0
    assert not hasattr(np, "float_") or np.__version__ < "2"


@pytest.mark.parametrize("env_id", ["Acrobot-v1", "MountainCar-v0", "Taxi-v3", "Blackjack-v1"])
def test_a_plain_gym_make_trains_repeatably(gym, env_id):
    def weights():
        agent = make_agent(gym.make(env_id), warmup_steps=20, hidden=(8,))
        agent.fit(60, progress=False)
        assert agent.alg.updates > 0
        return agent.alg.model.get_weights()

    np.testing.assert_equal(weights(), weights())


@pytest.mark.parametrize("old_step", [False, True])
@pytest.mark.parametrize("limit, terminal", [(4, False), (500, True)])
def test_a_time_limit_stays_a_truncation(gym, old_step, limit, terminal):
    env = gym.make("CartPole-v1", max_episode_steps=limit)
    if old_step:
        env = gym.wrappers.StepAPICompatibility(env, output_truncation_bool=False)
    agent = make_agent(env, n_step=1)
    agent.fit(100, progress=False)
    assert agent.history.lengths
    assert agent.memory.sample(2000).terminal.any() == terminal


def test_a_checkpoint_resumes_in_the_middle_of_an_episode(gym, tmp_path):
    whole, resumed = (make_agent(gym.make("CartPole-v1"), warmup_steps=20) for _ in range(2))
    whole.fit(45, progress=False)
    whole.save_checkpoint(tmp_path / "checkpoint")
    resumed.load_checkpoint(tmp_path / "checkpoint")
    for agent in (whole, resumed):
        agent.fit(45, progress=False)
    np.testing.assert_equal(resumed.alg.model.get_weights(), whole.alg.model.get_weights())


def test_nested_spaces_are_converted(gym):
    def space(s):
        parts = s.Discrete(3, start=-1), s.MultiBinary(2), s.MultiDiscrete([2, 3])
        return s.Dict({"parts": s.Tuple(parts), "image": s.Box(0, 255, (2, 2), np.uint8)})

    env = gym.make("CartPole-v1")
    env.observation_space = space(gym.spaces)
    assert as_env(env).observation_space == space(gymnasium.spaces)


def test_compat_wrapper_takes_gyms_environment_and_version(gym):
    env = CompatWrapper(gym.make("CartPole-v1"))
    assert env.reset().shape == (4,)
    assert env.step(0)[1:3] == (1, False)
    assert is_gym_version_ge("0.26.0") and not is_gym_version_ge("0.27")


def test_gyms_vector_environment_is_refused(gym):
    with pytest.raises(InputError, match="single"):
        make_agent(gym.vector.make("CartPole-v1", 2, asynchronous=False))
