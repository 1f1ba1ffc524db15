"""Keeping traces, and finding the one whose guards hold."""

import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import numba
import numpy as np
import paddle

from parl_dqn.compiler.frontend.bytecode import PYTHONS
from parl_dqn.compiler.frontend.guards import Guards, Site
from parl_dqn.compiler.frontend.tracer import Tracer
from parl_dqn.compiler.graph import Invalid, Unsupported
from parl_dqn.compiler.ops.ties import TIES

Result = TypeVar("Result")

_KEYS_KEPT, _KEPT_FOR_A_KEY = 24, 4
# A trace costs as much as some tens of calls in Paddle, so code that keeps changing is left there.
_TRACES_AT_ONCE, _CALLS_FOR_A_TRACE = 48, 200
_UNUSED_IN_A_ROW, _DEARER = 4, 10  # after so many that no call came back to, each costs more


class Traces(Generic[Result]):
    """`build(tracer, key)` traces. A refusal is kept too, for as long as its guards hold."""

    def __init__(
        self, build: Callable[[Tracer, Any], Result], unlimited_retraces: bool = False
    ) -> None:
        self._build, self._unlimited_retraces = build, unlimited_retraces
        self._kept: dict[Hashable, list[tuple[Guards, Result | Unsupported]]] = {}
        self._volatile: set[Site] = set()
        self._credit = _TRACES_AT_ONCE * _CALLS_FOR_A_TRACE
        self._unused = 0
        self.native_uses = np.zeros(1, np.int64)  # calls that did without `find`

    def find(self, key: Hashable) -> Result | Unsupported:
        self._credit += 1
        entries = self._kept.get(key, [])
        for guards, result in entries:
            if guards.hold():
                self._unused = 0
                return result
        entries = [entry for entry in entries if not entry[0].note_changes()]
        for guards, result in entries:
            if guards.hold():
                return result
        self._unused *= not self.native_uses.item()
        self._credit, self.native_uses[0] = self._credit + self.native_uses.item(), 0
        cost = _CALLS_FOR_A_TRACE * (_DEARER if self._unused >= _UNUSED_IN_A_ROW else 1)
        if self._credit < cost and not self._unlimited_retraces:
            return Unsupported("the code, or what it reads, changes too often")
        self._credit = min(self._credit, _TRACES_AT_ONCE * _CALLS_FOR_A_TRACE) - cost
        self._unused += 1
        self._kept.pop(key, None)
        if len(self._kept) == _KEYS_KEPT:
            del self._kept[next(iter(self._kept))]
        self._kept[key] = [self._trace(key), *entries][:_KEPT_FOR_A_KEY]
        return self._kept[key][0][1]

    def find_usable(self, key: Hashable) -> Result | Unsupported:
        """As `find`, but a plan that has shown that it cannot be trusted counts as a refusal."""
        found = self.find(key)
        return Unsupported(reason) if (reason := getattr(found, "reason", "")) else found

    def _trace(self, key: Hashable) -> tuple[Guards, Result | Unsupported]:
        tracer = Tracer(Guards(self._volatile))
        try:
            if (python := sys.version_info[:2]) not in PYTHONS:
                raise Unsupported(f"the bytecode of Python {python[0]}.{python[1]} is not known")
            if numba.config.DISABLE_JIT or paddle.get_default_dtype() != "float32":
                raise Unsupported("Numba is switched off, or Paddle's default dtype is not float32")
            _measure_ties()
            return tracer.guards, self._build(tracer, key)
        except Unsupported as error:
            return tracer.guards, type(error)(f"{error}{tracer.place()}")
        except Exception as error:  # such as an index out of range, which Paddle will raise too
            return tracer.guards, Invalid(f"{type(error).__name__}: {error}{tracer.place()}")


@functools.cache
@paddle.enable_grad()
def _measure_ties() -> None:
    def slope(function: Callable[[Any], Any]) -> float:
        ones = paddle.to_tensor([1.0, 1.0], place="cpu", stop_gradient=False)
        function(ones).sum().backward()
        return ones.grad.tolist()[0]

    TIES.first_of_two = slope(lambda x: paddle.maximum(x, x.detach()))
    TIES.clip_passes = slope(lambda x: x.clip(0, 1)) == 1
    TIES.max_shares = slope(paddle.max) < 1
    half = paddle.to_tensor([0.5], place="cpu")
    TIES.rounds_to_even = half.round().item() == 0
    TIES.where_gives_float32 = paddle.where(half > 0, 1.0, 0.0).dtype == paddle.float32
    paddle.nn.ClipGradByGlobalNorm(0.1)([(half.clone(), gradient := half.clone())])
    TIES.clips_in_place = gradient.item() < 0.2
    learning = paddle.to_tensor([0.5], place="cpu", stop_gradient=False)
    TIES.remainder_learns = not (learning % half).stop_gradient
    TIES.data_is_itself = learning.data is learning
    TIES.shape_dtype = paddle.shape(half).numpy().dtype.name
