import numpy as np
import paddle
import pytest
from algorithms.support import (
    assert_close,
    assert_learn_alike,
    moments,
    on_both_backends,
    random_batch,
    snapshot,
)
from hypothesis import example, given
from hypothesis import strategies as st

from parl_dqn import CNN, DQN, MLP, DoubleDQN, Dueling, set_num_threads
from parl_dqn.compiler.cpu import threads

# Around the kernels' tiles and panels.
sizes = st.integers(1, 20) | st.sampled_from([31, 32, 33, 256, 257, 300])
options = st.fixed_dictionaries(
    {
        "loss": st.sampled_from(["mse", "huber"]),
        "double": st.booleans(),
        "max_grad_norm": st.sampled_from([None, 0.1, 100]),
        "tau": st.sampled_from([1, 0.3]),
    }
)
convs = st.lists(
    st.tuples(st.sampled_from([1, 3, 16, 19]), st.integers(1, 4), st.integers(1, 4)),
    min_size=1,
    max_size=3,
)


def hold_to_paddle(model, dueling, size, dtype, extras, options):
    fused, reference = on_both_backends(
        Dueling(model) if dueling else model, sync_every=2, **options
    )
    first, *later = (
        random_batch(max(1, size - seed // 2), model.obs_shape, model.act_dim, seed, dtype, extras)
        for seed in range(3)
    )
    for obs in (first["obs"], first["obs"][:1]):
        assert_close(fused.update_backend.forward(obs), reference.predict(obs).numpy())
    assert_learn_alike(fused, reference, first)
    for ours, theirs in zip(moments(fused), moments(reference)):  # a tenth of the gradient
        assert_close(ours, theirs)
    assert_learn_alike(fused, reference, *later)
    assert fused.backend == "fused"


@given(sizes, sizes, st.lists(sizes, max_size=3), st.booleans(), sizes, st.booleans(), options)
@example(1, 1, [], True, 1, False, {})
@example(5, 3, [], False, 1, True, {})
@example(513, 17, [300, 257], True, 300, True, {"double": True})
def test_mlps_match_paddle(obs_dim, actions, hidden, dueling, size, extras, options):
    paddle.seed(0)
    hold_to_paddle(MLP(obs_dim, actions, hidden), dueling, size, np.float32, extras, options)


@given(
    convs,
    st.tuples(st.integers(1, 5), st.integers(0, 6), st.integers(0, 6)),
    st.sampled_from(["NCHW", "NHWC"]),
    st.lists(st.integers(1, 40), max_size=2),
    st.booleans(),
    st.integers(1, 8),
    st.sampled_from([np.uint8, np.float32]),
    options,
)
@example([(4, 1, 3), (16, 2, 4)], (2, 20, 17), "NHWC", [], True, 1, np.uint8, {})
@example([(32, 2, 1), (19, 3, 1)], (3, 0, 0), "NCHW", [], True, 1, np.float32, {})
@example([(32, 4, 2), (32, 3, 1)], (4, 20, 20), "NCHW", [32], False, 12, np.uint8, {})
def test_cnns_match_paddle(convs, image, data_format, hidden, dueling, size, dtype, options):
    least = 1
    for _, kernel, stride in reversed(convs):
        least = (least - 1) * stride + kernel
    channels, height, width = image[0], least + image[1], least + image[2]
    shape = (channels, height, width) if data_format == "NCHW" else (height, width, channels)
    paddle.seed(0)
    model = CNN(shape, 3, data_format, convs=convs, hidden=hidden)
    hold_to_paddle(model, dueling, size, dtype, True, options)


@pytest.mark.parametrize(
    "make",
    [lambda: MLP(300, 5, (700, 700)), lambda: CNN((4, 44, 44), 5, hidden=(64,))],
    ids=["mlp", "cnn"],
)
def test_any_thread_count_gives_the_same_bits(make):
    results = []
    try:
        for count in (1, 2, 5):
            set_num_threads(count)
            paddle.seed(0)
            alg = DoubleDQN(Dueling(make()), max_grad_norm=0.1, backend="fused")
            for seed in range(3):
                alg.learn(**random_batch(32, alg.model.obs_shape, 5, seed, np.uint8))
                alg.sync_target(0.5)
            assert (threads._pool is not None) == (count > 1)
            results.append(snapshot(alg))
    finally:
        set_num_threads(None)
    for result in results[1:]:
        np.testing.assert_equal(result, results[0])


def test_idle_moments_never_become_denormal():
    alg = DQN(MLP(1, 1, hidden=()), backend="fused")
    alg.learn([[1e-18]], [0], [5], [[0.0]], [True])  # its square is at the edge of float32
    assert moments(alg)[0].item() != 0
    for _ in range(600):  # the weight's gradient is 0 from here on
        alg.learn([[0.0]], [0], [5], [[0.0]], [True])
        for value in (moments(alg)[0].item(), moments(alg, "moment2")[0].item()):
            assert value == 0 or abs(value) >= np.finfo(np.float32).tiny
    assert moments(alg)[0].item() == 0
