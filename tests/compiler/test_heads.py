"""Noisy layers, distribution heads and the compiled hooks of each algorithm, held to Paddle."""

import copy

import numpy as np
import paddle
import pytest
from algorithms.support import (
    assert_close,
    assert_learn_alike,
    jitter,
    moments,
    random_batch,
    snapshot,
    steady_adam,
)
from hypothesis import example, given, settings
from hypothesis import strategies as st

from parl_dqn import C51, CNN, DQN, IQN, MLP, QRDQN, Dueling, MunchausenDQN, set_num_threads

sizes = st.integers(1, 20) | st.sampled_from([32, 33])
OWN_OPTIONS = {
    DQN: [{}],
    C51: [{}, {"v_min": 0.5, "v_max": 2}],
    QRDQN: [{}, {"kappa": 0}, {"kappa": 2.5}],
    IQN: [{}, {"kappa": 0.1}],
    MunchausenDQN: [{}, {"temperature": 0.5, "floor": -0.3, "alpha": 0.5, "loss": "huber"}],
}
every_kind = pytest.mark.parametrize("kind", OWN_OPTIONS)


def head(kind, atoms):
    return {"atoms": kind.atoms and atoms, "cosines": kind.cosines and 5}


def hold_to_paddle(kind, model, size=5, dtype=np.float32, extras=True, **options):
    pair = []
    for backend in ("fused", "paddle"):
        paddle.seed(1)  # the same noise for both
        own = {"lr": 0.01, "optimizer": steady_adam, "sync_every": 2, **options}
        pair.append(kind(copy.deepcopy(model), backend=backend, **own))
        jitter(pair[-1].target_model)
    fused, reference = pair
    first, *later = (
        random_batch(size, model.obs_shape, model.act_dim, seed, dtype, extras) for seed in range(3)
    )
    assert_learn_alike(fused, reference, first)
    for ours, theirs in zip(moments(fused), moments(reference)):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max() + 1e-6)
    assert_learn_alike(fused, reference, *later)
    for obs in (first["obs"], first["obs"][:1]):
        expected = reference.predict(obs).numpy()
        np.testing.assert_allclose(
            fused.update_backend.forward(obs), expected, rtol=1e-3, atol=1e-4
        )
        if model.noisy:
            noisy = fused.layer_noise.exploring(fused.update_backend.forward, obs)
            np.testing.assert_allclose(noisy, reference.sample(obs).numpy(), rtol=1e-3, atol=1e-4)


@every_kind
@settings(max_examples=12)
@given(
    st.tuples(sizes, st.integers(2, 6), st.lists(sizes, max_size=3)),
    st.integers(2, 35),
    sizes,
    st.tuples(*[st.booleans()] * 4),
    st.integers(0, 5),
)
@example((3, 2, [260, 150]), 17, 7, (True,) * 4, 1)
@example((3, 2, []), 2, 1, (True,) * 4, 0)
def test_mlps_match_paddle(kind, shape, atoms, size, switches, choice):
    noisy, dueling, double, extras = switches
    paddle.seed(0)
    model = MLP(*shape, noisy=noisy, **head(kind, atoms))
    options = OWN_OPTIONS[kind][choice % len(OWN_OPTIONS[kind])]
    model = Dueling(model) if dueling else model
    hold_to_paddle(kind, model, size, extras=extras, double=double, **options)


@every_kind
@pytest.mark.parametrize("hidden", [(), (9,)])
def test_cnns_match_paddle(kind, hidden):
    paddle.seed(0)
    model = CNN((2, 7, 6), 3, convs=[(4, 3, 2)], hidden=hidden, noisy=True, **head(kind, 7))
    hold_to_paddle(kind, Dueling(model) if hidden else model, dtype=np.uint8, double=True)


@pytest.mark.parametrize("kind", [C51, IQN, MunchausenDQN])
@pytest.mark.parametrize("hook", ["q_values", "next_action", "td_target", "td_loss"])
def test_an_overridden_hook_is_used_and_sees_the_same_draw(kind, hook):
    def changed(self, *args):
        result = getattr(kind, hook)(self, *args)
        if hook == "td_loss":
            return 2 * result[0], result[1]
        return (result + 1) % 3 if hook == "next_action" else result.flip(-1) / 2

    paddle.seed(0)
    model = MLP(4, 3, (8, 8), noisy=True, **head(kind, 6))
    hold_to_paddle(type("Variant", (kind,), {hook: changed}), model, double=True)


def test_any_thread_count_gives_the_same_bits():
    results = []
    try:
        for count in (1, 3):
            set_num_threads(count)
            paddle.seed(0)
            model = Dueling(MLP(9, 3, (400, 300), noisy=True, atoms=8, cosines=8))
            alg = IQN(model, backend="fused")
            for seed in range(2):
                alg.learn(**random_batch(16, (9,), seed=seed))
            results.append(snapshot(alg))
    finally:
        set_num_threads(None)
    np.testing.assert_equal(*results)


def test_a_copy_has_noise_of_its_own():
    paddle.seed(0)
    alg = IQN(MLP(4, 3, (8, 8), noisy=True, atoms=4, cosines=4), backend="fused")
    alg.learn(**random_batch())
    clone = copy.deepcopy(alg)
    assert_close(clone.learn(**random_batch()).item(), alg.learn(**random_batch()).item(), 0)
