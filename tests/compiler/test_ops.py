"""Every op, alone and in random graphs, gives Paddle's values and gradients."""

from functools import partial

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from compiler.calls import CALLS
from compiler.support import FailedRun, assert_as_paddle, compiled, weights
from compiler.table import CHAINED, OTHERS
from hypothesis import given, settings
from hypothesis import strategies as st
from paddle import nn

from parl_dqn import set_num_threads
from parl_dqn.compiler import lowering
from parl_dqn.compiler.cpu import tasks
from parl_dqn.compiler.cpu.map_loops import loop_of
from parl_dqn.compiler.graph import FUNCTIONS, Unsupported
from parl_dqn.compiler.ops import winograd
from parl_dqn.compiler.views import Buffer, View, offsets

TABLE = CHAINED | OTHERS
shapes = st.tuples(st.integers(1, 4), st.integers(1, 19), st.integers(3, 7), st.integers(3, 18))


@pytest.mark.parametrize("name", TABLE)
def test_an_op_alone(name):
    for shape in [(1, 1, 3, 3), (3, 17, 5, 7), (2, 32, 4, 16)]:
        assert_as_paddle(TABLE[name], weights(shape, shape))


def test_the_table_uses_every_op(monkeypatch):
    used = set()
    for name, function in dict(FUNCTIONS).items():

        def noting(*args, _function=function, **kwargs):
            used.add(_function)
            return _function(*args, **kwargs)

        noting.__wrapped__ = function
        monkeypatch.setitem(FUNCTIONS, name, noting)
    for function in TABLE.values():
        compiled(function, weights((2, 2, 4, 4), (2, 2, 4, 4)))
    unused = {name for name, f in FUNCTIONS.items() if f.__wrapped__ not in used}
    assert {name for name in unused - CALLS.keys() if not name.startswith("_C_ops.")} == set()


@st.composite
def graphs(draw):
    """A function whose every line takes two earlier values. The second is always a fresh weight."""
    names = draw(st.lists(st.sampled_from(sorted(CHAINED)), min_size=2, max_size=6))
    lines = [
        (CHAINED[name], draw(st.integers(0, i)), draw(st.booleans()))
        for i, name in enumerate(names)
    ]

    def function(x, y, z):
        values = [x]
        for op, earlier, other in lines:
            values.append(op(values[earlier].tanh() * 2 + values[-1].sin(), y if other else z))
        return values[-1] + values[len(values) // 2]

    return function


@settings(max_examples=60)
@given(graphs(), shapes, st.integers(0, 99))
def test_a_random_graph(function, shape, seed):
    assert_as_paddle(function, weights(shape, shape, shape, seed=seed), tolerance=1e-3)


@given(st.integers(1, 70), st.sampled_from([1, 7, 16, 161, 700, 2048]), st.integers(1, 70))
def test_a_product_of_any_size(height, inner, width):
    tensors = weights((height, inner), (inner, width), (width,), (width, inner))
    assert_as_paddle(lambda a, b, c, d: F.relu(a @ b + c) + a.matmul(d, transpose_y=True), tensors)


class Twice(nn.Layer):
    """The second time from the state that the first has left."""

    def __init__(self, kind, **options):
        super().__init__()
        self.layer = kind(5, 20, 2, **options)

    def forward(self, x):
        out, state = self.layer(x)
        return self.layer(x * 2, state)[0] + out


LAYERS = {
    "conv": (lambda: nn.Conv2D(3, 18, 3, 2, "same", bias_attr=False), (2, 3, 8, 9)),
    "conv padded": (lambda: nn.Conv2D(16, 32, (3, 2), padding=(1, 2)), (2, 16, 5, 4)),
    "pools": (lambda: nn.Sequential(nn.MaxPool2D(2), nn.AvgPool2D(2), nn.Flatten()), (2, 3, 9, 8)),
    "adaptive": (
        lambda: nn.Sequential(nn.AdaptiveMaxPool2D(5), nn.AdaptiveAvgPool2D(2)),
        (2, 3, 9, 8),
    ),
    "norm": (lambda: nn.Sequential(nn.LayerNorm(5), nn.PReLU(), nn.Identity()), (3, 5)),
    **{
        f"{kind.__name__} {way}": (partial(Twice, kind, direction=way, time_major=major), (3, 3, 5))
        for kind in (nn.LSTM, nn.GRU, nn.SimpleRNN)
        for way, major in (("forward", True), ("bidirect", False))
    },
    "groups": (lambda: nn.GroupNorm(2, 6), (3, 6, 2, 5)),
    "GRU": (lambda: nn.GRUCell(5, 20), (3, 5)),
    "LSTM": (lambda: nn.LSTMCell(5, 20), (3, 5)),
    **{
        name: (getattr(nn, name), (3, 5))
        for name in [
            "ReLU",
            "ReLU6",
            "LeakyReLU",
            "ELU",
            "SELU",
            "GELU",
            "Silu",
            "Swish",
            "Mish",
            "Tanh",
            "Sigmoid",
            "Softplus",
            "Softsign",
            "Hardtanh",
            "Hardswish",
            "Hardsigmoid",
            "LogSigmoid",
            "Softmax",
            "LogSoftmax",
        ]
    },
}


@pytest.mark.parametrize(("make", "shape"), LAYERS.values(), ids=LAYERS)
def test_a_layer(make, shape):
    layer = make()

    def twice(x):
        out, state = layer(x)
        return layer(x * 2, state)[0] + out

    function = twice if isinstance(layer, nn.RNNCellBase) else layer
    assert_as_paddle(function, weights(shape), layer.parameters())


@pytest.mark.parametrize("kind", [nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.CrossEntropyLoss])
def test_a_loss_layer(kind):
    loss, labels = kind(), kind is nn.CrossEntropyLoss
    assert_as_paddle(lambda x, y: loss(x, y.argmax(1) if labels else y), weights((4, 3), (4, 3)))


CORNERS = {
    "maximum": lambda x: paddle.maximum(x, x.detach().abs()) + paddle.minimum(x, x.detach() * 0),
    "clip": lambda x: x.clip(0, 1),
    "max": lambda x: x.max(-1) + 2 * x.min(-1) + 3 * x.amax(-1),
    "activations": lambda x: F.relu(x) + F.leaky_relu(x) + x.abs() + F.hardtanh(x) + F.elu(x, 0.5),
    "pooling": lambda x: F.max_pool2d(x, 2) + F.adaptive_max_pool2d(x, 2),
    "argmax": lambda x: x.argmax(-1) + 10 * x.argmin(-2),
}


@pytest.mark.parametrize("name", CORNERS)
def test_ties_go_as_in_this_release_of_paddle(name):
    values = np.random.default_rng(0).integers(-1, 2, (2, 3, 5, 5)).astype(np.float32)
    assert_as_paddle(CORNERS[name], [paddle.to_tensor(values, stop_gradient=False)])


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "sqrt"])
def test_functions_hold_over_the_whole_range(name):
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 4000), np.linspace(0, 100, 4000), [np.inf]])
    x = np.concatenate([sizes, -sizes, [np.nan]]).astype(np.float32)
    function = getattr(paddle.Tensor, name)
    ours = compiled(lambda x: getattr(x, name)(), [paddle.to_tensor(x)])[0]
    with np.errstate(over="ignore"):
        expected = function(paddle.to_tensor(x.astype(np.float64))).numpy().astype(np.float32)
    np.testing.assert_allclose(ours, expected, rtol=2e-6, atol=6e-7 if name == "erf" else 1e-37)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: paddle.cumprod(x, 0), "cumprod has no compiled form"),
        (lambda x: x.median(), ", in median"),
        (lambda x: x[x > 0] * 2, "a mask selects elements"),
        (lambda x: x.astype("float64"), "casts float32 to float64"),
        (lambda x: x.argmax(1) * x[:, 0], "arithmetic on int64 and float32"),
    ],
)
def test_a_refusal_names_the_op_and_the_line(function, reason):
    line = function.__code__.co_firstlineno
    with pytest.raises(Unsupported, match=f"{reason}.*, at test_ops.py:{line}$"):
        compiled(function, weights((2, 3)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: paddle.gather(x, x.argmax(1) + 2),
        lambda x: paddle.gather(x, x.argmax(1) - 3),
        lambda x: F.one_hot(x.argmax(1) + 1, 1),
        lambda x: x.argmax(1) * 2**23 * 4,
    ],
)
def test_a_bad_index_or_a_whole_number_past_float32_fails_the_run(function):
    x = paddle.to_tensor([[0.0, 1.0, 0.5], [0.0, 2.0, 1.0]])
    with pytest.raises(FailedRun):
        compiled(function, [x])


def test_a_view_outside_its_buffer_is_refused():
    view = View.dense(Buffer(12), (3, 4))
    view.require_inside()
    for wrong in (view.part(0, 1, 3), view.part(1, -1, 2), view.part(1, 0, 2, -1)):
        with pytest.raises(ValueError, match="outside its buffer"):
            wrong.require_inside()


@given(st.permutations(range(4)), st.sampled_from([(24,), (2, 12), (6, 1, 4), (4, 3, 2), (3, 8)]))
def test_a_reshaped_view_walks_the_same_elements(order, shape):
    view = View.dense(Buffer(24), (2, 3, 1, 4)).transpose(order)
    if (reshaped := view.reshape(shape)) is None:
        assert not view.is_dense()
    else:
        assert reshaped.shape == shape
        np.testing.assert_array_equal(offsets(reshaped.axes()), offsets(view.axes()))


@settings(max_examples=25)
@given(
    st.sampled_from([3, 4, 5]),
    st.tuples(*[st.sampled_from([16, 32, 48])] * 2),
    st.tuples(st.integers(1, 9), st.integers(10, 23), st.integers(10, 17)),
    st.sampled_from([0, 1, 2, [0, 1, 2, 1]]),
    st.sampled_from(["NCHW", "NHWC"]),
)
def test_winograds_convolution(kernel, channels, sizes, padding, layout):
    def function(x, w, b):
        out = F.conv2d(x.tanh(), w * 0.1, b, 1, padding, data_format=layout)
        return out + F.relu(F.conv2d(x, w * 0.1, b, 1, padding, data_format=layout)).detach()

    shape = (sizes[0], channels[0], *sizes[1:]) if layout == "NCHW" else (*sizes, channels[0])
    tensors = weights(shape, (*channels[::-1], kernel, kernel), channels[1:])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "_LEAST_WORK", 0)
        patch.setattr(tasks, "_product", partial(only_of_filters, tasks._product))
        assert_as_paddle(function, tensors)


def only_of_filters(product, step, memory):
    assert 36 in step.sizes()
    return product(step, memory)


@settings(max_examples=25)
@given(st.tuples(st.integers(2, 5), st.integers(1, 7), st.integers(16, 50)), st.booleans())
def test_sums_that_are_taken_with_their_terms(shape, turned):
    def function(x, y):
        terms = (x - y.tanh()).square()
        terms = terms.transpose([0, 2, 1]).exp().transpose([0, 2, 1]).log() if turned else terms
        return (
            terms.sum(1, keepdim=True)
            + terms.sum(2, keepdim=True)
            + terms.sum([1, 2], keepdim=True)
        )

    tensors = [w * 0.3 for w in weights((*shape[:2], 1), (shape[0], 1, shape[2]))]
    tensors = [paddle.to_tensor(x.numpy(), stop_gradient=False) for x in tensors]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lowering, "_FUSED_FROM", 0)
        patch.setattr(tasks, "_ELEMENTS_PER_TASK", 64)
        patch.setattr(tasks, "loop_of", lambda *form: sums.append(form[2]) or loop_of(*form))
        sums = []
        assert_as_paddle(function, tensors)
    assert max(sums) >= 3


def test_summed_terms_may_also_be_stacked_along_a_last_axis(monkeypatch):
    def function(x):
        terms = x * x
        return paddle.stack([terms, -x], -1).max(2).sum(-1) + terms.sum(2)

    monkeypatch.setattr(lowering, "_FUSED_FROM", 0)
    assert_as_paddle(function, weights((3, 4, 20)))


@pytest.mark.parametrize("least_work", [0, 10**9], ids=["tiles", "product"])
@pytest.mark.parametrize("join", [paddle.concat, paddle.stack])
def test_a_convolution_may_be_joined_to_an_image_whose_channels_are_first(
    join, least_work, monkeypatch
):
    def function(x, w):
        return join([x.tanh(), F.conv2d(x, w * 0.1, padding=1)], 1)

    monkeypatch.setattr(winograd, "_LEAST_WORK", least_work)
    assert_as_paddle(function, weights((2, 16, 8, 8), (16, 16, 3, 3)))


@pytest.mark.parametrize("name", ["powers", "logs", "waves", "gelu", "soft", "where", "concat"])
def test_a_loop_of_its_own_gives_the_same_bits(name, monkeypatch):
    tensors = weights((2, 3, 5, 37), (2, 3, 5, 37))
    plain = compiled(TABLE[name], tensors)
    monkeypatch.setattr(tasks, "_OWN_LOOP_FROM", 0)
    before = sum(loop_of.cache_info()[:2])
    np.testing.assert_equal(compiled(TABLE[name], tensors), plain)
    assert sum(loop_of.cache_info()[:2]) > before


def test_any_number_of_threads_gives_the_same_bits():
    def function(x, w, v):
        h = F.max_pool2d(F.relu(F.conv2d(x, w, padding=1)), 3, 2)
        return F.conv2d(F.layer_norm(h, h.shape[1:]), v).square().mean([2, 3])

    tensors, results = weights((24, 5, 40, 40), (32, 5, 3, 3), (48, 32, 3, 3)), []
    try:
        for count in (1, 2, 5):
            set_num_threads(count)
            results.append(compiled(function, tensors))
    finally:
        set_num_threads(None)
    np.testing.assert_equal(results[1:], results[:1] * 2)
    assert_as_paddle(function, tensors, tolerance=1e-3)
