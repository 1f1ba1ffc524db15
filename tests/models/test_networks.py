import numpy as np
import paddle
import pytest
from algorithms.support import assert_close, both_backends, random_batch
from numpy.lib.stride_tricks import sliding_window_view

from parl_dqn import CNN, DQN, MLP, Dueling, InputError


def run(model, obs):
    return model(paddle.to_tensor(obs)).numpy()


def test_the_default_cnn_is_the_nature_network():
    model = CNN((4, 84, 84), 6)
    shapes = [list(parameter.shape) for parameter in model.parameters()[::2]]
    assert shapes == [[32, 4, 8, 8], [64, 32, 4, 4], [64, 64, 3, 3], [7 * 7 * 64, 512], [512, 6]]
    assert run(model, np.zeros((2, 4, 84, 84), np.uint8)).shape == (2, 6)


@both_backends
@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_images_are_scaled_once(backend, data_format, dtype):
    pixels = random_batch(3, (2, 7, 9), dtype=np.uint8)["obs"]
    obs = pixels if dtype == np.uint8 else (pixels / 255).astype(dtype)
    if data_format == "NHWC":
        obs = obs.transpose(0, 2, 3, 1)
    model = CNN(obs.shape[1:], 2, data_format, convs=[(5, 3, 2)], hidden=())
    filters, filter_bias, weight, bias = model.get_weights().values()
    patches = sliding_window_view(pixels / 255, (3, 3), axis=(2, 3))[:, :, ::2, ::2]
    features = np.maximum(np.einsum("bcyxij,fcij->byxf", patches, filters) + filter_bias, 0)
    q = features.reshape(3, -1) @ weight + bias

    alg = DQN(model, gamma=1, backend=backend)
    assert_close(alg.predict(obs).numpy(), q)
    assert_close(alg.predict(obs[0]).numpy(), q[0])
    alg.learn(obs, [0, 1, 0], [1, 1, 1], obs, [False] * 3)
    assert_close(alg.last_priority, np.abs(1 + q.max(axis=1) - q[range(3), [0, 1, 0]]))


@both_backends
def test_an_mlp_takes_uint8_at_face_value(backend):
    alg = DQN(MLP(1, 1, hidden=()), backend=backend)
    alg.model.set_weights({"head.0.weight": [[1]], "head.0.bias": [0]})
    obs = np.array([[200]], np.uint8)
    alg.learn(obs, [0], [0], obs, [True])
    assert alg.last_priority.tolist() == [200]


def test_dueling_is_value_plus_centred_advantage():
    model = Dueling(MLP(1, 3, hidden=()))
    advantage = {"advantage.0.weight": [[1, 2, 6]], "advantage.0.bias": [0, 0, 0]}
    model.set_weights({**advantage, "value.0.weight": [[10]], "value.0.bias": [0]})
    assert run(model, np.ones((1, 1), np.float32)).tolist() == [[8, 9, 13]]


@pytest.mark.parametrize("make", [lambda: MLP(4, 3), lambda: CNN((1, 5, 5), 3, convs=[(4, 3, 1)])])
def test_a_dueling_row_does_not_depend_on_its_neighbours(make):
    model = Dueling(make())
    obs = random_batch(2, model.obs_shape)["obs"]
    obs[1] *= 1000
    assert_close(run(model, obs)[:1], run(model, obs[:1]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: MLP(0, 2), "obs_dim"),
        (lambda: MLP(4, 2.5), "act_dim"),
        (lambda: MLP(4, 2, 64), "hidden must list"),
        (lambda: CNN((84, 84), 2), "obs_shape"),
        (lambda: CNN((84, 84, 4), 2), "check data_format"),
        (lambda: CNN((4, 84, 84), 2, "CHW"), "data_format"),
        (lambda: CNN((4, 84, 84), 2, convs=[(8, 3)]), "triples"),
        (lambda: Dueling(paddle.nn.Conv2D(4, 2, 1)), "the last Linear layer"),
        (lambda: Dueling(Dueling(MLP(4, 2))), "splits a model once"),
        (lambda: CNN((4, 84, 84), 2, pool=[2, 2]), "2 values for 3 convolutions"),
        (lambda: CNN((4, 84, 84), 2, pool=4), "with pool 4 does not fit"),
        (lambda: CNN((4, 84, 84), 2, padding="full"), "padding, unless"),
    ],
)
def test_a_bad_size_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
