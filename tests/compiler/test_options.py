"""With any arguments, an op gives Paddle's values and gradients, or is left to Paddle.

These plans are run bare, so the check of a new plan cannot hide a wrong one.
"""

import inspect
import itertools
import operator

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from compiler.calls import ANY, CALLS, NUMBERS
from compiler.support import FailedRun, assert_as_paddle, compiled, weights
from hypothesis import given, settings
from hypothesis import strategies as st

from parl_dqn.compiler.graph import FUNCTIONS, Unsupported

pytestmark = pytest.mark.filterwarnings("ignore:To copy construct", "ignore:Conversion of an array")


def is_compiled_as_paddle(function, tensors=()):
    """False where it is left to Paddle. Where Paddle raises, so does the check of a new plan."""
    try:
        compiled(function, [])
    except (Unsupported, FailedRun):
        return False
    try:
        finite = np.isfinite(function().numpy()).all()
    except (AssertionError, RuntimeError, TypeError, ValueError):
        return False
    if finite:
        learning = [x for x in tensors if isinstance(x, paddle.Tensor) and not x.stop_gradient]
        assert_as_paddle(function, [], learning)
    return finite


@pytest.mark.parametrize("name", CALLS)
def test_an_op_with_drawn_options(name):
    try:
        op = operator.attrgetter(name)(paddle)
    except AttributeError:
        pytest.skip("this Paddle lacks it")
    outcomes = []

    @settings(max_examples=40)
    @given(CALLS[name])
    def hold(call):
        args, options = call

        def function():
            out = op(*args, **options)
            if isinstance(out, list | tuple):
                return paddle.concat([x.flatten().astype(out[0].dtype) for x in out])
            return out

        tensors = paddle.utils.flatten([args, options])
        outcomes.append(is_compiled_as_paddle(function, tensors))

    hold()
    assert any(outcomes)


def test_every_op_with_options_has_them_drawn():
    def has_options(function):
        return any(
            p.default is not p.empty for p in inspect.signature(function).parameters.values()
        )

    drawn = {FUNCTIONS[name] for name in CALLS if name in FUNCTIONS}
    assert [name for name, f in FUNCTIONS.items() if has_options(f) and f not in drawn] == [
        "_C_ops.kldiv_loss"  # by way of kl_div
    ]


@pytest.mark.parametrize(
    "symbol", ["+", "-", "*", "/", "**", "//", "%", "<", "<=", ">", ">=", "==", "!=", "&"]
)
@given(st.tuples(ANY, ANY | NUMBERS) | st.tuples(NUMBERS, ANY))
def test_an_operator_on_any_dtypes(symbol, operands):
    function = eval(f"lambda x, y: x {symbol} y")
    is_compiled_as_paddle(lambda: function(*operands), operands)


@pytest.mark.parametrize("padding", ["SAME", "VALID", 1, [0, 1, 1, 0]], ids=str)
def test_pooling_at_the_edges(padding):
    (x,), count = weights((1, 2, 7, 6)), 0
    for kernel, stride, ceil in itertools.product([2, 3], [1, 2, 3], [False, True]):
        given = {"kernel_size": kernel, "stride": stride, "padding": padding, "ceil_mode": ceil}
        for pool, more in [
            (F.max_pool2d, {}),
            *((F.avg_pool2d, {"exclusive": e}) for e in (True, False)),
        ]:
            count += is_compiled_as_paddle(lambda f=pool, k=given | more: f(x, **k), [x])
    assert count >= 18


SUSPECTS = {
    "matrix norm": lambda x: paddle.norm(x, None, axis=[1, 2]),
    "include_self": lambda x: paddle.put_along_axis(
        x, (x > 0).astype("int64"), x, 2, "add", include_self=False
    ),
    "soft labels": lambda x: F.cross_entropy(x, x.detach().abs(), soft_label=True),
    "int64 and back": lambda x: (x * 3).astype("int64").astype("float32") * 5 + x,
    "bool and a half": lambda x: (x > 0) > 0.5,
    "a place named twice": lambda x: (y := x * 1).__setitem__([0, 0], x) or y,
    "equal values' order": lambda x: x.sign().argsort(),
    "in place": lambda x: F.silu(y := x * 1, True) + y,
}


@pytest.mark.parametrize("name", SUSPECTS)
def test_what_is_not_modelled_is_left_to_paddle(name):
    with pytest.raises((Unsupported, FailedRun)):
        compiled(SUSPECTS[name], weights((2, 3, 4)))
