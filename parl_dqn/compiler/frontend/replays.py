"""A `predict` whose caller may want gradients: Paddle's own calls, without the Python between."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F

from parl_dqn._common.means import muted
from parl_dqn._paddle.private import KERNELS
from parl_dqn.compiler.frontend.guards import Live
from parl_dqn.compiler.frontend.recording import dtype_name
from parl_dqn.compiler.frontend.tensor_rules import traced_call
from parl_dqn.compiler.frontend.tracer import Tracer
from parl_dqn.compiler.frontend.traces import Traces
from parl_dqn.compiler.frontend.values import Later, Storage, Traced
from parl_dqn.compiler.graph import Node, Unsupported


class Replay:
    """`function(owner, tensor)`. A call gives None where the function itself must run."""

    def __init__(self, function: Callable[..., Any], owner: Any) -> None:
        self._function, self._owner, self._traces = function, owner, Traces(self._trace)

    def __call__(self, tensor: paddle.Tensor) -> paddle.Tensor | None:
        tape = self._traces.find((tuple(tensor.shape), tensor.dtype, tensor.stop_gradient))
        if type(tape) is not _Tape or tape.is_right is False:
            return None
        if tape.is_right:
            return tape.play(tensor)
        tape.is_right = False
        try:
            with muted():
                ours, theirs = tape.play(tensor), self._function(self._owner, tensor)
        except Exception:  # which the function will raise again, if it is its own
            return None
        same = np.array_equal(ours.numpy(), theirs.numpy(), equal_nan=True)
        tape.is_right = same and ours.stop_gradient == theirs.stop_gradient
        return theirs

    def _trace(self, t: Tracer, key: Any) -> "_Tape":
        shape, dtype, is_fixed = key
        if not is_fixed:
            raise Unsupported("its argument has a gradient")
        node = t.recording.argument(shape, dtype_name(dtype))
        given = Traced(node, storage=Storage(owner="the caller"))
        result, recording = traced_call(t, self._function, self._owner, given), t.recording
        if t.effects or recording.feeds or recording.changed_tensors() or recording.gradients:
            raise Unsupported("it changes something, or reads what changes")
        return _Tape(t, given, result)


class _Tape:
    """Each call takes its arguments from a list of values, and adds its result to that."""

    def __init__(self, t: Tracer, given: Traced, result: Any) -> None:
        self.is_right: bool | None = None
        self._values: list[Any] = [None]
        self._places: dict[Traced, tuple[int, Node | None]] = {given: (0, given.node)}
        self._calls: list[tuple[Callable[..., Any], list[int], int]] = []
        for function, args, kwargs, out, node in t.recording.calls:
            if function is F.linear and kwargs.get("name") is None:  # whose Python is slow
                named = dict(zip(("x", "weight", "bias"), args)) | kwargs
                function, args = KERNELS.linear, [named.get(k) for k in ("x", "weight", "bias")]
            elif kwargs:
                function = partial(_with_keywords, function, len(args), [*kwargs])
                args = [*args, *kwargs.values()]
            self._places[out] = self._call(function, args), node
        if not isinstance(result, Traced):
            raise Unsupported("it gives no tensor")
        self._result = self._place(result)

    def _call(self, function: Callable[..., Any], args: Any) -> int:
        self._calls.append((function, [*map(self._place, args)], len(self._values)))
        self._values.append(None)
        return len(self._values) - 1

    def _place(self, value: Any) -> int:
        if type(value) in (list, tuple) and not _is_plain(value):
            return self._call(lambda *parts: type(value)(parts), value)
        if isinstance(value, Live | Later):
            raise Unsupported("it reads a number that changes")
        if not isinstance(value, Traced) or value.source is not None:
            self._values.append(value.source if isinstance(value, Traced) else value)
            return len(self._values) - 1
        place, node = self._places.get(value, (0, None))
        if node is not value.node:
            raise Unsupported("a tensor comes from no plain call, or has been changed since")
        return place

    def play(self, tensor: paddle.Tensor) -> paddle.Tensor:
        values = self._values.copy()
        values[0], read = tensor, values.__getitem__
        for function, places, out in self._calls:
            values[out] = function(*map(read, places))
        return values[self._result]


def _is_plain(values: Any) -> bool:
    return all(isinstance(value, int | float | slice | None) for value in values)


def _with_keywords(function: Any, count: int, names: list[str], *args: Any) -> Any:
    return function(*args[:count], **dict(zip(names, args[count:])))
