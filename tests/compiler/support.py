"""Compiling a function of some weights, and holding its value and its gradients to Paddle's."""

import numpy as np
import paddle
from algorithms.support import assert_close

from parl_dqn.compiler.cpu.plan import Plan
from parl_dqn.compiler.frontend.autograd_rules import gradients_of
from parl_dqn.compiler.frontend.tensor_rules import traced_call
from parl_dqn.compiler.frontend.traces import Traces
from parl_dqn.compiler.graph import Unsupported
from parl_dqn.compiler.lowering import lower
from parl_dqn.compiler.ops.memory import Output, constant


def weights(*shapes, seed=0):
    rng = np.random.default_rng(seed)
    arrays = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
    return [paddle.to_tensor(array, stop_gradient=False) for array in arrays]


def seed_for(shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


class FailedRun(Exception):
    """One of the plan's checks failed, so Paddle would take that call."""


def compiled(function, tensors):
    """The result, its dtype, and the gradient by the id of each tensor that has one."""

    def build(t, _):
        out = traced_call(t, function, *map(t.taken_in, tensors)).node
        pairs = gradients_of(t, out, constant(seed_for(out.shape))) if out.learns else []
        roots = [Output()(node) for node in (out, *(g for _, g in pairs))]
        plan = Plan(lower([roots], t.recording.inputs))
        for place, read in zip(plan.inputs, t.recording.feeds):
            if place is not None:
                place[...] = read()
        return plan, out.dtype, [id(weight) for weight, _ in pairs]

    found = Traces(build).find(None)
    if isinstance(found, Unsupported):
        raise found
    plan, dtype, ids = found
    if not (plan.run() and plan.run()):  # the second finds its buffers used
        raise FailedRun
    return plan.outputs[0], dtype, dict(zip(ids, plan.outputs[1:]))


def assert_as_paddle(function, tensors, others=(), tolerance=1e-4):
    value, dtype, gradients = compiled(function, tensors)
    out = function(*tensors)
    assert dtype == out.numpy().dtype.name
    assert_close(value, out.numpy().astype(np.float32), tolerance)
    if out.stop_gradient or dtype != "float32":
        assert not gradients
        return
    every = [*tensors, *others]
    seed = paddle.to_tensor(seed_for(out.shape))
    expected = paddle.grad([(out * seed).sum()], every, allow_unused=True)
    for tensor, gradient in zip(every, expected):
        theirs = np.zeros(tensor.shape) if gradient is None else gradient.numpy()
        limit = tolerance * np.abs(theirs).max() + 2e-5
        ours = gradients.get(id(tensor), np.zeros(tensor.shape))
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=limit, equal_nan=False)
