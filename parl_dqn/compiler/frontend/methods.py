"""A whole method of a user's, such as `learn`, compiled with all that it changes."""

from collections.abc import Callable, Iterator, Sequence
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

_MOST_PARTS = 16


class Delegates(Unsupported):
    """The method's real work is compiled elsewhere, so there is nothing to tell."""


class _CompiledCall(Compiled):
    given: list[Any]

    def fill(self, arrays: Sequence[Any]) -> Any:
        """All arguments are read from `given`, since an array may go through NumPy first."""
        self.given[:] = arrays
        return super().fill(())


def _flattened(value: Any, leaves: list[Any]) -> Any:
    """Its layout. A batch may come in one tuple, list or dict, which is a new one at each call."""
    kind = type(value)
    is_tuple = kind is tuple or (kind.__bases__ == (tuple,) and hasattr(kind, "_fields"))
    if not (is_tuple or kind in (list, dict)) or len(value) > _MOST_PARTS:
        leaves.append(value)
        return None
    keys, parts = (tuple(value), value.values()) if kind is dict else (None, value)
    return kind, keys, tuple([_flattened(part, leaves) for part in parts])


def _rebuilt(layout: Any, leaves: Iterator[Any], note: Callable[[Any], Any] = id) -> Any:
    if layout is None:
        return next(leaves)
    kind, keys, parts = layout
    values = [_rebuilt(part, leaves, note) for part in parts]
    note(made := dict(zip(keys, values)) if kind is dict else getattr(kind, "_make", kind)(values))
    return made


def _contents(container: Any) -> list[Any]:
    items = container.items() if type(container) is dict else enumerate(container)
    return [(key, id(value)) for key, value in items]


class Method:
    """`function(owner, ...)`, which must change a weight. One thread may call at a time.

    `last` is what the last call found, and `setback` why Paddle took it all the same.
    """

    def __init__(self, function: Callable[..., Any], owner: Any) -> None:
        self._function, self._owner = function, owner
        self._traces, self._given = Traces(self._trace), list[Any]()
        self._tensors: dict[int, paddle.Tensor] = {}  # the last call's, by the ids of their arrays
        self.last: Compiled | Unsupported | None = None
        self.setback = ""

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Compiled | None:
        """The plan that has made the call. None if it is still to be made, by Paddle."""
        values: list[Any] = []
        layout = _flattened((args, kwargs), values)
        tensors = [isinstance(x, paddle.Tensor) and x.stop_gradient and on_host(x) for x in values]
        self._given[:] = given = [x.numpy() if is_one else x for x, is_one in zip(values, tensors)]
        self._tensors = dict(zip(map(id, given), values))
        forms = [(x.shape, x.dtype) if type(x) is np.ndarray else None for x in given]
        key = layout, tuple(zip(tensors, forms)), paddle.is_grad_enabled()
        self.last, self.setback = (found := self._traces.find_usable(key)), ""
        if isinstance(found, Unsupported):
            return None

        def in_paddle(*given: Any) -> Any:
            values = (self._tensor_of(x) if is_one else x for x, is_one in zip(given, tensors))
            args, kwargs = _rebuilt(layout, values)
            return self._function(self._owner, *args, **kwargs)

        if found.run(given) if found.trusted else found.check(given, in_paddle):
            return found
        self.setback = found.reason or found.setback
        return None

    def reason(self) -> str:
        """Why Paddle took the last call, if that is worth telling."""
        return self.setback or ("" if isinstance(self.last, Delegates) else str(self.last))

    def _tensor_of(self, array: np.ndarray) -> paddle.Tensor:
        """The caller's own, unless the check of a plan has made the array up."""
        return self._tensors[id(array)] if id(array) in self._tensors else paddle.to_tensor(array)

    def _trace(self, t: Tracer, key: Any) -> Compiled:
        layout, kinds, t.recording.with_gradients = key
        values = [self._argument(t, index, *kind) for index, kind in enumerate(kinds)]
        containers: list[Any] = []
        args, kwargs = _rebuilt(layout, iter(values), containers.append)
        for container in containers:
            t.made(container)
        before = [*map(_contents, containers)]
        result = traced_call(t, self._function, self._owner, *args, **kwargs)
        if before != [*map(_contents, containers)]:
            raise Unsupported("it changes a list or a dict that it is given")
        if not t.recording.changed_tensors():
            raise Unsupported("it changes no weight")
        compiled = _CompiledCall(t, result)
        if any(id(x) in compiled.exports.seen for x in containers if not isinstance(x, tuple)):
            raise Unsupported("it keeps a list or a dict that it is given")
        for traced in compiled.exports.tensors:
            if traced.node.learns and t.recording.spent.isdisjoint(on_the_way_back(traced.node)):
                raise Unsupported("it keeps a tensor whose gradient could still be taken")
        compiled.given = self._given
        return compiled

    def _argument(self, t: Tracer, index: int, is_tensor: bool, form: Any) -> Any:
        given = self._given
        if is_tensor:
            node = t.recording.feed(lambda: given[index], form[0], dtype_name(form[1]))
            storage = Storage(owner="the caller")
            return Traced(node, storage=storage, original=lambda: self._tensor_of(given[index]))
        if form is not None:
            return Live(given[index], lambda: given[index])
        if isinstance(given[index], paddle.Tensor):
            raise Unsupported("an argument has a gradient, or is not on the CPU")
        return t.read(ITEM, given, index)
