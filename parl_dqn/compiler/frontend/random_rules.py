"""Random draws in a trace. Each is an input, drawn for each run from Paddle's own stream."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F

from parl_dqn._paddle.private import cpu_generator
from parl_dqn.compiler.frontend.in_place_rules import set_value
from parl_dqn.compiler.frontend.random_kernels import fill_uniform
from parl_dqn.compiler.frontend.recording import dtype_name, generator_rewinder
from parl_dqn.compiler.frontend.tensor_rules import METHODS, apply
from parl_dqn.compiler.frontend.tracer import Tracer, rule
from parl_dqn.compiler.frontend.values import Traced
from parl_dqn.compiler.graph import Node, Unsupported
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.arithmetic import real
from parl_dqn.compiler.ops.normalization import gumbel_softmax

_DRAWS = "randn", "rand", "standard_normal", "normal", "uniform", "randint", "randperm"


def _drawn(function: Callable[..., Any], t: Tracer, /, *args: Any, **kwargs: Any) -> Traced:
    """Paddle's own function gives the numbers, so they are the same on both backends."""
    draw, rewind = t.bind(function, args, kwargs), generator_rewinder()
    try:
        example = draw()
    finally:
        rewind()
    if not example.stop_gradient:
        raise Unsupported("it draws a tensor with a gradient of its own")
    t.recording.has_draws = True
    shape, dtype = tuple(example.shape), dtype_name(example.dtype)
    return Traced(t.recording.feed(lambda: draw().numpy(), shape, dtype))


def _drawn_like(function: Callable[..., Any], t: Tracer, x: Traced) -> Traced:
    return _drawn(function, t, real(x.node).shape)


def _redrawn(name: str, t: Tracer, x: Traced, /, *args: Any, **kwargs: Any) -> Traced:
    def draw(shape: Any, *args: Any, **kwargs: Any) -> paddle.Tensor:
        return getattr(paddle.empty(shape), name)(*args, **kwargs)

    return set_value(t, x, _drawn(draw, t, x.node.shape, *args, **kwargs))


for _name in _DRAWS:
    rule(getattr(paddle, _name))(partial(_drawn, getattr(paddle, _name)))
for _name in ("randn", "rand"):
    if hasattr(paddle, f"{_name}_like"):
        rule(getattr(paddle, f"{_name}_like"))(partial(_drawn_like, getattr(paddle, _name)))
METHODS.update({name: partial(_redrawn, name) for name in ("normal_", "uniform_")})


@rule(F.gumbel_softmax)
def _gumbel_softmax(
    t: Tracer, x: Traced, temperature: Any = 1.0, hard: Any = False, axis: Any = -1
) -> Traced:
    uniform = _drawn(paddle.uniform, t, x.node.shape, "float32", 1e-5, 1.0)
    return t.recording.apply(gumbel_softmax, [x, uniform, temperature, *t.pinned([hard, axis])], {})


@rule(F.dropout)
def _dropout(t: Tracer, /, *args: Any, **kwargs: Any) -> Traced:
    given = dict(zip(("x", "p", "axis", "training"), args)) | kwargs
    mode, is_unusual = given.pop("mode", "upscale_in_train"), t.truth(given.pop("inplace", False))
    if len(args) > 4 or is_unusual or given.get("axis") is not None or "x" not in given:
        return t.call_python(F.dropout, args, kwargs)  # which draws by `paddle.uniform`
    x, p = given["x"], t.pinned(given.get("p", 0.5))
    if p == 0:
        return x
    if not t.truth(given.get("training", True)):
        return apply("scale", t, x, 1 - p) if mode == "downscale_in_infer" else apply("clone", t, x)
    if not 0 < p < 1:
        raise Unsupported("it drops everything")
    recording, shape = t.recording, x.node.shape
    recording.has_draws = True
    room = np.empty(math.prod(shape), np.float32)

    def draw() -> np.ndarray:
        if recording.draws_as_paddle:
            return F.dropout(paddle.ones(shape), p, mode="downscale_in_infer").numpy()
        fill_uniform(room, np.uint64(cpu_generator().random()))
        return room.reshape(shape)

    def dropped(x: Node) -> Node:
        kept = 1 if mode == "downscale_in_infer" else 1 / (1 - p)
        return real(x) * e.where(e.less(recording.feed(draw, shape, "float32"), p), 0, kept)

    return recording.apply(dropped, [x], {})
