"""A whole method of a user's, such as `learn`, compiled with all that it changes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle

from parl_dqn._paddle.tensors import on_host
from parl_dqn.compiler.frontend.compiled import Compiled
from parl_dqn.compiler.frontend.guard_kernels import ITEM
from parl_dqn.compiler.frontend.guards import Live
from parl_dqn.compiler.frontend.recording import dtype_name
from parl_dqn.compiler.frontend.tensor_rules import traced_call
from parl_dqn.compiler.frontend.tracer import Tracer
from parl_dqn.compiler.frontend.traces import Traces
from parl_dqn.compiler.frontend.values import Storage, Traced
from parl_dqn.compiler.gradients import on_the_way_back
from parl_dqn.compiler.graph import Unsupported


class Delegates(Unsupported):
    """The method's real work is compiled elsewhere, so there is nothing to tell."""


class _CompiledCall(Compiled):
    given: list[Any]

    def fill(self, arrays: Sequence[Any]) -> Any:
        """All arguments are read from `given`, since an array may go through NumPy first."""
        self.given[:] = arrays
        return super().fill(())


class Method:
    """`function(owner, ...)`, which must change a weight. One thread may call at a time.

    `last` is what the last call found, and `setback` why Paddle took it all the same.
    """

    def __init__(self, function: Callable[..., Any], owner: Any) -> None:
        self._function, self._owner = function, owner
        self._traces, self._given = Traces(self._trace), list[Any]()
        self.last: Compiled | Unsupported | None = None
        self.setback = ""

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Compiled | None:
        """The plan that has made the call. None if it is still to be made, by Paddle."""
        values = [*args, *kwargs.values()]
        tensors = [isinstance(x, paddle.Tensor) and x.stop_gradient and on_host(x) for x in values]
        self._given[:] = given = [x.numpy() if is_one else x for x, is_one in zip(values, tensors)]
        forms = [(x.shape, x.dtype) if type(x) is np.ndarray else None for x in given]
        key = tuple(kwargs), tuple(zip(tensors, forms)), paddle.is_grad_enabled()
        self.last, self.setback = (found := self._traces.find_usable(key)), ""
        if isinstance(found, Unsupported):
            return None

        def in_paddle(*given: Any) -> Any:
            values = [paddle.to_tensor(x) if is_one else x for x, is_one in zip(given, tensors)]
            named = dict(zip(kwargs, values[len(args) :]))
            return self._function(self._owner, *values[: len(args)], **named)

        if found.run(given) if found.trusted else found.check(given, in_paddle):
            return found
        self.setback = found.reason or found.setback
        return None

    def reason(self) -> str:
        """Why Paddle took the last call, if that is worth telling."""
        return self.setback or ("" if isinstance(self.last, Delegates) else str(self.last))

    def _trace(self, t: Tracer, key: Any) -> Compiled:
        names, kinds, t.recording.with_gradients = key
        values = [self._argument(t, index, *kind) for index, kind in enumerate(kinds)]
        count = len(values) - len(names)
        named = dict(zip(names, values[count:]))
        result = traced_call(t, self._function, self._owner, *values[:count], **named)
        if not t.recording.changed_tensors():
            raise Unsupported("it changes no weight")
        compiled = _CompiledCall(t, result)
        for traced in compiled.exports.tensors:
            if traced.node.learns and t.recording.spent.isdisjoint(on_the_way_back(traced.node)):
                raise Unsupported("it keeps a tensor whose gradient could still be taken")
        compiled.given = self._given
        return compiled

    def _argument(self, t: Tracer, index: int, is_tensor: bool, form: Any) -> Any:
        given = self._given
        if is_tensor:
            node = t.recording.feed(lambda: given[index], form[0], dtype_name(form[1]))
            return Traced(node, storage=Storage(owner="the caller"))
        if form is not None:
            return Live(given[index], lambda: given[index])
        if isinstance(given[index], paddle.Tensor):
            raise Unsupported("an argument has a gradient, or is not on the CPU")
        return t.read(ITEM, given, index)
