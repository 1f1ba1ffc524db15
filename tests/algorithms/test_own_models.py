import numpy as np
import pytest
from algorithms.support import assert_close, both_networks, random_batch, small_mlp
from paddle import nn

from parl_dqn import DQN, DoubleDQN, Model


class Regularized(Model):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1D(16), nn.Dropout(0.5))
        self.out = nn.Linear(16, 3)

    def forward(self, obs):
        return self.out(self.body(obs))


def test_acting_is_repeatable_and_leaves_the_training_mode_on():
    alg, obs = DQN(Regularized()), random_batch()["obs"]
    before = both_networks(alg)
    np.testing.assert_array_equal(alg.predict(obs).numpy(), alg.predict(obs).numpy())
    np.testing.assert_equal(both_networks(alg), before)
    assert all(layer.training for layer in alg.model.sublayers())


def test_learn_leaves_the_target_alone_and_sync_copies_the_statistics():
    alg, batch = DoubleDQN(Regularized()), random_batch()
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


@pytest.mark.parametrize("make", [small_mlp, Regularized])
def test_predict_takes_one_observation_or_a_batch(make):
    alg, obs = DQN(make()), random_batch(dtype=np.float64)["obs"]
    assert_close(alg.predict(obs[2]).numpy(), alg.predict(obs).numpy()[2])
