"""What a GPU needs of the Paddle backend, shown on the CPU: few reads, and its own noise."""

import copy

import numpy as np
import paddle
import pytest
from algorithms.support import assert_close, random_batch, small_mlp, snapshot

from parl_dqn import C51, CNN, DQN, MLP, DoubleDQN, InputError, NoisyLinear
from parl_dqn.models import noisy


def tensors(batch):
    return {name: paddle.to_tensor(np.asarray(column)) for name, column in batch.items()}


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize(
    ("kind", "make", "form"),
    [
        (DoubleDQN, small_mlp, {}),
        (DQN, small_mlp, {"dtype": np.float64}),
        (C51, lambda: MLP(4, 3, (8,), atoms=5), {}),
        (
            DQN,
            lambda: CNN((2, 8, 8), 3, convs=[(4, 3, 1)], hidden=[8]),
            {"obs_shape": (2, 8, 8), "dtype": np.uint8},
        ),
    ],
)
def test_tensors_teach_what_arrays_do(kind, make, form, extras):
    model = make()
    first, second = (kind(copy.deepcopy(model), lr=0.01, backend="paddle") for _ in range(2))
    for seed in range(2):
        batch = random_batch(seed=seed, extras=extras, **form)
        assert first.learn(**tensors(batch)).item() == second.learn(**batch).item()
        np.testing.assert_equal(first.last_priority, second.last_priority)
    np.testing.assert_equal(snapshot(first), snapshot(second))


def test_an_update_reads_one_tensor(monkeypatch):
    alg, reads = DoubleDQN(small_mlp(), backend="paddle", max_grad_norm=0.1), []
    batch = random_batch(extras=True)
    alg.learn(**batch)

    def counted(read):
        return lambda tensor, *args: (reads.append(tensor.shape), read(tensor, *args))[1]

    for name in ("numpy", "item", "cpu", "tolist", "__bool__", "__float__", "__array__"):
        monkeypatch.setattr(paddle.Tensor, name, counted(getattr(paddle.Tensor, name)))
    alg.learn(**batch)
    assert reads == [[2 + 6]]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"obs": np.full((2, 4), np.nan, np.float32)}, "obs holds a NaN"),
        ({"next_obs": np.full((2, 4), np.inf, np.float32)}, "next_obs holds a NaN"),
        ({"reward": [0, np.nan]}, "reward holds a NaN"),
        ({"action": [0, 3]}, "from 0 to 2"),
        ({"action": [-1, 0]}, "from 0 to 2"),
        ({"action": [0.5, 1]}, "whole numbers"),
        ({"action": [0]}, "action has shape"),
        ({"terminal": [0, 2]}, "terminal must be 0 or 1"),
        ({"terminal": [0, -1]}, "terminal must be 0 or 1"),
        ({"weight": [1, -1]}, "weight must not be negative"),
        ({"steps": [1, 0]}, "steps must be at least 1"),
        ({"next_mask": np.ones((2, 2))}, "next_mask has shape"),
        ({"next_obs": np.zeros((1, 4), np.float32)}, "next_obs is"),
    ],
)
def test_a_bad_tensor_is_named_and_changes_nothing(fields, message):
    alg = DQN(small_mlp(), backend="paddle")
    before = snapshot(alg)
    with pytest.raises(InputError, match=message):
        alg.learn(**tensors(random_batch(2) | fields))
    np.testing.assert_equal(snapshot(alg), before)
    assert all(weight.grad is None for weight in alg.model.parameters())


def test_the_callers_tensors_are_left_alone():
    class InPlace(paddle.nn.Linear):
        def forward(self, obs):
            return super().forward(obs.scale_(0.5))

    model, batch = InPlace(4, 3), random_batch()
    first, second = (DQN(copy.deepcopy(model), backend="paddle") for _ in range(2))
    given = tensors(batch)
    given["obs"].stop_gradient = False
    assert first.learn(**given).item() == second.learn(**batch).item()
    np.testing.assert_equal({name: tensor.numpy() for name, tensor in given.items()}, batch)
    assert given["obs"].grad is None


def test_off_the_host_paddle_draws_the_noise(monkeypatch):
    monkeypatch.setattr(noisy, "on_host", lambda tensor: False)
    layer, features = NoisyLinear(4, 3), np.ones((2, 4), np.float32)
    weight, bias, weight_sigma, bias_sigma = (p.numpy() for p in layer.parameters())
    paddle.seed(1)
    normal = paddle.randn([7]).numpy()
    by_input, by_output = np.split(np.sign(normal) * np.sqrt(np.abs(normal)), [4])
    paddle.seed(1)
    layer.draw(rng=None)
    noisy_weight = weight + weight_sigma * np.outer(by_input, by_output)
    expected = features @ noisy_weight + bias + bias_sigma * by_output
    assert_close(layer(paddle.to_tensor(features)).numpy(), expected)
    assert len(layer.state_dict()) == 4
    layer.rest()
    assert_close(layer(paddle.to_tensor(features)).numpy(), features @ weight + bias)
