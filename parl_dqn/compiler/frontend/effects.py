"""What a trace leaves behind in Python: its result, and its writes to attributes and containers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import paddle

from parl_dqn._paddle.private import set_gradient
from parl_dqn._paddle.tensors import as_tensor
from parl_dqn.compiler.frontend.guards import Live
from parl_dqn.compiler.frontend.recording import ZEROED, Recording
from parl_dqn.compiler.frontend.values import Later, Selection, Size, Traced
from parl_dqn.compiler.graph import Unsupported
from parl_dqn.compiler.ops.memory import Change


class Effect(NamedTuple):
    """`apply(value)` makes it, after a run. For the check of a plan, `observe` reads it back, and
    `containers` are the dicts, lists and sets that it changes.
    """

    apply: Callable[[Any], Any]
    value: Any
    observe: Callable[[], Any] = type(None)
    containers: Sequence[Any] = ()


def gradient_effects(recording: Recording) -> list[Effect]:
    """Those that leave each `.grad` as Paddle would. `Compiled` itself clears those of None."""
    effects = []
    for weight, left in [*recording.gradients.values()]:
        if left is ZEROED:
            effects.append(Effect(weight.clear_gradient, True))
        elif left is not None:  # the plan writes a tensor of ours, and Paddle copies that
            room = paddle.zeros(weight.shape, "float32")
            recording.write_together({recording.state(room): left.current()}, Change({}))
            recording.scratch.append(room)
            effects.append(Effect(partial(set_gradient, weight), room))
    return effects


class Exports:
    """Turns traced values into functions that give the real ones after a run.

    `early` must be read into `numbers` before each run, since they may raise. The functions must
    be called in the order in which they were made: a value's later places take it from the first.
    """

    def __init__(self, recording: Recording, is_made: Callable[[Any], bool]) -> None:
        self._recording, self._is_made = recording, is_made
        self.seen: dict[int, list[Any]] = {}  # by id: the traced value, and the last real one
        self.early: list[Callable[[], Any]] = []
        self.numbers: list[Any] = []
        self.tensors: list[Traced] = []

    def of(self, value: Any) -> Callable[[], Any]:
        if id(value) in self.seen:
            return partial(self.seen[id(value)].__getitem__, 1)
        read = self._reader(value)
        self.seen[id(value)] = pair = [value, None]

        def read_and_keep() -> Any:
            pair[1] = real = read()
            return real

        return read_and_keep

    def _reader(self, value: Any) -> Callable[[], Any]:
        if isinstance(value, Later):
            return value.read
        if isinstance(value, Traced):
            return self._tensor(value)
        if isinstance(value, Live):
            return self._live(value)
        if isinstance(value, tuple) or (type(value) in (list, dict) and self._is_made(value)):
            return self._container(value)
        if self._is_made(value) or isinstance(value, Selection | Size):
            raise Unsupported(f"it keeps a {type(value).__name__} that it has made")
        return lambda: value

    def _tensor(self, traced: Traced) -> Callable[[], Any]:
        if traced.storage.owner is traced:
            return lambda: traced.source
        if traced.original is not None:
            return traced.original
        if isinstance(traced.storage.owner, Traced):
            raise Unsupported("it keeps a view of a weight or a buffer")
        self.tensors.append(traced)
        read, dtype = self._recording.output(traced.current()), traced.node.dtype
        if dtype == "float64":
            raise Unsupported("it keeps a float64 tensor")
        if dtype == "float32":
            return lambda: as_tensor(read())
        return lambda: paddle.to_tensor(read().astype(dtype))

    def _live(self, live: Live) -> Callable[[], Any]:
        if live.read is None:
            return lambda: np.copy(live.value)
        place, numbers = len(self.early), self.numbers
        self.early.append(live.read)
        return lambda: numbers[place]

    def _container(self, value: Any) -> Callable[[], Any]:
        if isinstance(value, dict):
            entries = {key: self.of(item) for key, item in value.items()}
            return lambda: {key: read() for key, read in entries.items()}
        parts, make = [*map(self.of, value)], getattr(value, "_make", type(value))
        return lambda: make([read() for read in parts])
