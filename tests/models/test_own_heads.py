import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from algorithms.support import assert_close, assert_learn_alike, on_both_backends, random_batch
from paddle import nn

from parl_dqn import CNN, Dueling, InputError, Model


class Own(Model):
    def __init__(self, after=None):
        super().__init__()
        self.conv, self.out = nn.Conv2D(2, 3, 3), nn.Linear(12, 3)
        self.after = after

    def features(self, obs):
        return F.relu(self.conv(obs)).flatten(1)

    def forward(self, obs):
        out = self.out(self.features(obs))
        return out if self.after is None else self.after(out)


def test_the_output_layer_becomes_the_advantage():
    own, obs = Own(), paddle.randn([5, 2, 4, 4])
    advantage = own(obs)
    model = Dueling(own)
    expected = model.value(own.features(obs)) + advantage - advantage.mean(axis=1, keepdim=True)
    assert_close(model(obs).numpy(), expected.numpy())
    pair = on_both_backends(model)
    assert_learn_alike(*pair, random_batch(obs_shape=(2, 4, 4)))
    assert pair[0].update_backend.describe() == "fused"


@pytest.mark.parametrize(
    "after",
    [
        F.softmax,
        F.relu,
        paddle.tanh,
        lambda q: q * 2,
        lambda q: q[:, :2],
        lambda q: q.reshape([-1]),
    ],
)
def test_a_model_that_goes_on_after_its_last_layer_is_told_what_to_return(after):
    with pytest.raises(InputError, match="for dueling, Own.forward must return, unchanged"):
        Dueling(Own(after))(paddle.ones([1, 2, 4, 4]))


@pytest.mark.parametrize(
    ("options", "features"),
    [
        ({"padding": "same"}, 5 * 6 * 5),
        ({"padding": [2, 0], "pool": [2, 1]}, 5 * 2 * 2),
        ({"padding": 1, "pool": 2}, 5 * 1 * 1),
    ],
)
def test_a_cnn_with_padding_and_pooling(options, features):
    model = CNN((2, 11, 10), 3, convs=[(4, 3, 1), (5, 3, 2)], hidden=[7], **options)
    assert model.head[0].weight.shape[0] == features
    pair = on_both_backends(model)
    assert_learn_alike(*pair, random_batch(obs_shape=(2, 11, 10), dtype=np.uint8))
    assert pair[0].update_backend.describe() == "fused"
