import numpy as np
import paddle
import pytest
from algorithms.support import assert_close, both_backends, jitter, moments, random_batch, small_mlp

from parl_dqn import DQN, MLP, InputError


def line(**options):
    """Q = w * obs + b, from w = b = 0."""
    model = MLP(1, 1, hidden=())
    model.set_weights({"head.0.weight": [[0.0]], "head.0.bias": [0.0]})
    return DQN(model, **options)


def learn_line(alg):
    alg.learn([[0.75]], [0], [2.0], [[0.0]], [True])
    return np.array([parameter.item() for parameter in alg.model.parameters()])


def line_gradient(weights):
    """At the start it is (-3, -4), of norm 5."""
    return 2 * (weights @ [0.75, 1] - 2) * np.array([0.75, 1])


@both_backends
def test_adam_follows_its_paper(backend):
    alg = line(lr=0.1, backend=backend)
    weights = mean = square = np.zeros(2)
    for t in range(1, 8):
        gradient = line_gradient(weights)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        weights = weights - 0.1 * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
        assert_close(learn_line(alg), weights)


def test_rmsprop_is_centred_as_in_the_nature_paper():
    alg = line(lr=0.01, optimizer="rmsprop")
    weights = mean = square = np.zeros(2)
    for _ in range(4):
        gradient = line_gradient(weights)
        mean, square = 0.95 * mean + 0.05 * gradient, 0.95 * square + 0.05 * gradient**2
        weights = weights - 0.01 * gradient / np.sqrt(square - mean**2 + 0.01 / 32**2)
        assert_close(learn_line(alg), weights)


@both_backends
@pytest.mark.parametrize(
    ("limit", "gradient"), [(None, [-3, -4]), (6, [-3, -4]), (1, [-0.6, -0.8])]
)
def test_clipping_scales_the_joint_norm(backend, limit, gradient):
    alg = line(max_grad_norm=limit, backend=backend)
    learn_line(alg)
    assert_close([10 * moment.item() for moment in moments(alg)], gradient)


@both_backends
def test_set_lr_governs_the_next_step_and_ends_the_schedule(backend):
    alg = line(lr=0.1, lr_end=0.05, lr_decay_updates=10, backend=backend)
    first = learn_line(alg)
    alg.optimizer.set_lr(0.0)
    for _ in range(2):
        np.testing.assert_array_equal(learn_line(alg), first)


@both_backends
def test_rate_falls_in_a_line_and_stays(backend):
    alg = line(lr=4e-4, lr_end=1e-4, lr_decay_updates=3, backend=backend)
    steps = np.diff([0, *(learn_line(alg)[1] for _ in range(5))])
    assert_close(steps, [4e-4, 3e-4, 2e-4, 1e-4, 1e-4], 1e-3)  # a steady gradient moves by lr


@both_backends
def test_a_scheduler_steps_once_an_update(backend):
    alg = line(lr=paddle.optimizer.lr.ExponentialDecay(4e-4, 0.5), backend=backend)
    steps = np.diff([0, *(learn_line(alg)[1] for _ in range(3))])
    assert_close(steps, [4e-4, 2e-4, 1e-4], 1e-3)


@both_backends
def test_hard_sync_comes_every_period_and_never_from_learn(backend):
    alg = DQN(small_mlp(), sync_every=7, backend=backend)
    expected = alg.model.get_weights()
    for update in range(1, 16):
        alg.learn(**random_batch())
        np.testing.assert_equal(alg.target_model.get_weights(), expected)
        alg.after_update()
        if update in (7, 14):
            expected = alg.model.get_weights()
        np.testing.assert_equal(alg.target_model.get_weights(), expected)


@both_backends
def test_soft_sync_takes_tau_of_the_online_weights(backend):
    alg = DQN(small_mlp(), sync_every=1, tau=0.25, backend=backend)
    jitter(alg.model)
    online, old = alg.model.get_weights(), alg.target_model.get_weights()
    alg.after_update()
    for name, new in alg.target_model.get_weights().items():
        assert_close(new, 0.25 * online[name] + 0.75 * old[name], 1e-6)


@pytest.mark.parametrize(
    "option",
    [
        {"gamma": 1.5},
        {"lr": -1},
        {"lr": float("nan")},
        {"loss": "hubert"},
        {"optimizer": "adamw"},
        {"max_grad_norm": 0},
        {"sync_every": 0},
        {"tau": 0},
        {"lr_end": 0.1},
        {"backend": "gpu"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        DQN(small_mlp(), **option)
