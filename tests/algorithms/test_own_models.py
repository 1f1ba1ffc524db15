import gymnasium
import numpy as np
import paddle
import pytest
from algorithms.support import assert_close, both_backends, random_batch, small_mlp
from paddle import nn

from parl_dqn import DQN, Agent, DoubleDQN, DQNAgent, Exploration, Model


class Regularized(Model):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1D(16), nn.Dropout(0.5))
        self.out = nn.Linear(16, 3)

    def forward(self, obs):
        return self.out(self.body(obs))


class Shifted(Model):
    """Its mode shows in its values, as that of a hand-written noisy layer does."""

    def __init__(self):
        super().__init__()
        self.out = nn.Linear(4, 3, paddle.ParamAttr(initializer=nn.initializer.Constant(0)))

    def forward(self, obs):
        return self.out(obs) + (1.0 if self.training else 0.0)


class ShiftedInState(Shifted):
    state_size = 2

    def forward(self, obs, state):
        return super().forward(obs), state


def env_of(*shape):
    env = gymnasium.make("CartPole-v1")
    space = gymnasium.spaces.Box(-9, 9, shape)
    env = gymnasium.wrappers.TransformObservation(env, lambda obs: np.resize(obs, shape), space)
    return gymnasium.wrappers.TransformAction(env, lambda a: a % 2, gymnasium.spaces.Discrete(3))


@both_backends
@pytest.mark.parametrize("gradients", [paddle.enable_grad, paddle.no_grad])
@pytest.mark.parametrize("shape", [(4,), (5, 4)])
def test_predict_follows_the_models_mode(backend, gradients, shape):
    agent = Agent(DQN(Shifted(), backend=backend))
    for switch, value in (agent.train, 1), (agent.eval, 0), (agent.train, 1):
        switch()
        with gradients():
            assert (agent.alg.predict(np.ones(shape)).numpy() == value).all()


@both_backends
def test_targets_follow_the_mode_until_a_dqn_agent_takes_the_algorithm(backend):
    alg, obs = DQN(Shifted(), gamma=0.5, lr=0, backend=backend), np.ones((2, 4))
    assert alg.learn(obs, [0, 1], [0, 0], obs, [0, 0]).item() == (1 - 0.5) ** 2
    DQNAgent(alg, env_of(4))
    assert alg.learn(obs, [0, 1], [0, 0], obs, [0, 0]).item() == 1


@both_backends
@pytest.mark.parametrize("model", [Shifted, ShiftedInState])
def test_a_dqn_agent_acts_in_evaluation_mode(backend, model):
    class Watching(Exploration):
        def choose(self, q, step, rng):
            self.q = q
            return 0

    alg = DQN(model(), backend=backend)
    agent = DQNAgent(alg, env_of(4), exploration=Watching(), warmup_steps=0)
    agent.sample(np.ones(4))
    assert agent.exploration.q.tolist() == [0, 0, 0] and alg.model.training


def test_under_a_dqn_agent_only_the_loss_and_a_sync_move_the_statistics():
    alg, batch = DQNAgent(DoubleDQN(Regularized()), env_of(4)).alg, random_batch()
    before = alg.target_model.get_weights()
    alg.learn(**batch)
    np.testing.assert_equal(alg.target_model.get_weights(), before)
    hidden = batch["obs"] @ before["body.0.weight"] + before["body.0.bias"]
    alg.sync_target()
    assert_close(alg.target_model.get_weights()["body.1._mean"], 0.1 * hidden.mean(axis=0))
    np.testing.assert_equal(alg.target_model.get_weights(), alg.model.get_weights())


def test_a_plain_layer_learns_and_syncs():
    alg = DQN(nn.Linear(4, 3), lr=0.05)
    losses = [alg.learn(**random_batch()).item() for _ in range(10)]
    alg.sync_target()
    assert losses[-1] < losses[0]
    np.testing.assert_array_equal(alg.target_model.weight.numpy(), alg.model.weight.numpy())


class OfBoards(Model):
    def __init__(self, arrange):
        super().__init__()
        self.arrange, self.out = arrange, nn.Linear(6, 3)

    def forward(self, obs):
        return self.out(self.arrange(obs))


@pytest.mark.parametrize("gradients", [paddle.enable_grad, paddle.no_grad])
@pytest.mark.parametrize("in_agent", [False, True])
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (small_mlp, (4,)),
        (lambda: OfBoards(nn.Flatten()), (2, 3)),
        (lambda: OfBoards(lambda obs: obs.reshape([-1, 6])), (2, 3)),
        (lambda: OfBoards(nn.Sequential(nn.Conv2D(2, 1, 1), nn.Flatten())), (2, 2, 3)),
    ],
)
def test_predict_takes_one_observation_or_a_batch(make, shape, in_agent, gradients):
    alg, obs = DQN(make()), random_batch(obs_shape=shape, dtype=np.float64)["obs"]
    if in_agent:
        DQNAgent(alg, env_of(*shape))
    with gradients():
        assert_close(alg.predict(obs[2]).numpy(), alg.predict(obs).numpy()[2])


def test_predict_flattens_one_observation_where_its_agent_does():
    alg, obs = DQNAgent(DQN(nn.Linear(6, 3)), env_of(2, 3)).alg, np.arange(6.0).reshape(2, 3)
    assert_close(alg.predict(obs).numpy(), alg.predict(obs.reshape(1, 6)).numpy()[0])


def test_a_batch_that_the_model_cannot_take_keeps_its_own_error():
    with pytest.raises(ValueError, match=r"\b7\b"):
        DQN(OfBoards(nn.Flatten())).predict(np.zeros((5, 7)))


def test_one_observation_is_normalized_by_the_running_statistics():
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1D(8), nn.Linear(8, 3))
    alg, obs = DQN(model), random_batch()["obs"]
    alone = alg.predict(obs[2]).numpy()
    assert all(layer.training for layer in model.sublayers())
    model.eval()
    assert_close(alone, alg.predict(obs).numpy()[2])
