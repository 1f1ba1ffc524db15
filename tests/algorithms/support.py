"""Batches, small algorithms and comparisons that the learning tests share."""

import copy

import numpy as np
import paddle
import pytest

from parl_dqn import DQN, MLP
from parl_dqn._paddle.private import accumulators_of
from parl_dqn.core.model import get_weights, set_weights

both_backends = pytest.mark.parametrize("backend", ["paddle", "fused"])


def small_mlp(seed=0, hidden=(8, 8)):
    paddle.seed(seed)
    return MLP(4, 3, hidden)


def random_batch(size=6, obs_shape=(4,), actions=3, seed=0, dtype=np.float32, extras=False):
    rng = np.random.default_rng(seed)
    shape = (2, size, *obs_shape)
    obs = rng.integers(256, size=shape) if dtype == np.uint8 else rng.normal(size=shape)
    batch = {
        "obs": obs[0].astype(dtype),
        "action": rng.integers(actions, size=size),
        "reward": 2 * rng.normal(size=size),
        "next_obs": obs[1].astype(dtype),
        "terminal": rng.random(size) < 0.3,
    }
    if extras:
        mask = rng.random((size, actions)) < 0.5
        mask[np.arange(size), rng.integers(actions, size=size)] = True
        batch.update(weight=rng.random(size) + 0.1, steps=rng.integers(1, 4, size), next_mask=mask)
    return batch


def jitter(model, seed=1):
    rng = np.random.default_rng(seed)
    weights = get_weights(model)
    set_weights(model, {name: w * rng.uniform(0.2, 1.8, w.shape) for name, w in weights.items()})


def steady_adam(learning_rate, parameters):
    """With the usual tiny epsilon, Adam turns rounding noise around 0 into whole steps."""
    return paddle.optimizer.Adam(learning_rate, epsilon=1e-2, parameters=parameters)


def on_both_backends(model=None, kind=DQN, **options):
    """The same algorithm on the automatic backend and on Paddle, with a target of its own."""
    model = small_mlp() if model is None else model
    options = {"lr": 0.01, "optimizer": steady_adam, **options}
    pair = [kind(copy.deepcopy(model), backend=name, **options) for name in ("auto", "paddle")]
    for alg in pair:
        jitter(alg.target_model)
    return pair


def assert_close(actual, expected, tolerance=1e-4):
    """Within a share of the largest expected value, as sums of float32 are."""
    expected = np.asarray(expected)
    limit = tolerance * np.abs(expected).max() + 1e-7
    assert np.shape(actual) == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=limit, equal_nan=False)


def assert_learn_alike(fused, reference, *batches):
    for batch in batches or [random_batch(seed=seed, extras=True) for seed in range(2)]:
        assert_close(fused.learn(**batch).item(), reference.learn(**batch).item())
        assert_close(fused.last_priority, reference.last_priority)
        fused.after_update()
        reference.after_update()
    updates = fused.update_backend._updates.values()
    plans = [plan for u in updates for kept in u._traces._kept.values() for _, plan in kept]
    # Where a plan differs, Paddle stands in, and would be compared with itself.
    assert all(plan._tries == 3 for plan in plans if not isinstance(plan, Exception))
    for name in ("model", "target_model"):
        for ours, theirs in zip(*(getattr(alg, name).parameters() for alg in (fused, reference))):
            assert_close(ours.numpy(), theirs.numpy())


def moments(alg, kind="moment1"):
    return [state[kind].numpy() for state in accumulators_of(alg.optimizer)]


def both_networks(alg):
    return alg.model.get_weights(), alg.target_model.get_weights()


def snapshot(alg):
    return both_networks(alg), moments(alg), moments(alg, "beta1_pow_acc")
