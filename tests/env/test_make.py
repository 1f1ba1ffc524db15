import numpy as np
import pytest

from parl_dqn import InputError
from parl_dqn.env.make import make_env


@pytest.mark.parametrize(
    ("env_id", "env_args"), [("CartPol-v1", {}), ("absent:Game-v0", {}), ("CartPole-v1", {"x": 1})]
)
def test_an_environment_that_cannot_be_made_is_named(env_id, env_args):
    with pytest.raises(InputError, match=f"cannot make the environment {env_id}"):
        make_env(env_id, env_args)


def test_a_minatar_episode_does_not_depend_on_the_one_before():
    pytest.importorskip("minatar")
    env = make_env("MinAtar/Breakout-v0", {"sticky_action_prob": 0.5})

    def first_step(seed, action_before):
        env.reset(seed=0)
        for _ in range(5):
            env.step(action_before)
        env.reset(seed=seed)
        return env.step(0)[0]

    for seed in range(10):
        np.testing.assert_array_equal(first_step(seed, 1), first_step(seed, 3))
