"""What a beginner tries first works, or is told what to do."""

import paddle
import pytest
from run_support import cli
from toy_envs import Counter

from parl_dqn import DQN, MLP, DQNAgent, InputError, Model, make_agent


@pytest.mark.parametrize("env", [Counter, "toy_envs:Counter", lambda: Counter()])
def test_an_agent_takes_an_environment_in_every_form_that_train_does(env):
    agent = DQNAgent(DQN(MLP(1, 3)), env)
    history = agent.fit(10, eval_env=env, eval_every=10, progress=False)
    assert history.eval_returns == [agent.evaluate(env).mean] == [agent.evaluate(Counter()).mean]


def test_another_librarys_name_for_a_setting_gets_ours(capsys):
    with pytest.raises(InputError, match=r"learning_rate; did you mean lr\?"):
        make_agent("CartPole-v1", learning_rate=0.1)
    assert cli("train", "CartPole-v1", "--learning-rate", 0.1) == 2
    assert "--learning-rate; did you mean --lr?" in capsys.readouterr().err


def test_a_built_model_is_refused_for_its_class():
    with pytest.raises(InputError, match="model takes a class, such as MLP"):
        make_agent("CartPole-v1", model=MLP(4, 2))


def test_layers_that_do_not_fit_each_other_are_found_by_their_line():
    class Slip(Model):
        def __init__(self, obs_dim, act_dim):
            super().__init__()
            self.first, self.last = paddle.nn.Linear(obs_dim, 8), paddle.nn.Linear(4, act_dim)

        def forward(self, obs):
            hidden = self.first(obs)
            return self.last(hidden)

    line = Slip.forward.__code__.co_firstlineno + 2
    with pytest.raises(InputError, match=f"fails at line {line} .*joined into one vector"):
        make_agent("Blackjack-v1", model=Slip)
