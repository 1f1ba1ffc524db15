"""What Python's operators and containers mean in a trace."""

import inspect
import operator
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from enum import Enum
from functools import partial
from types import MethodType, UnionType
from typing import Any

import numpy as np

from parl_dqn.compiler.frontend.guard_kernels import ENTRY, ITEM
from parl_dqn.compiler.frontend.guards import MISSING, NUMBERS, Live, form_of, in_class
from parl_dqn.compiler.frontend.lookup import Lookup
from parl_dqn.compiler.frontend.recording import PADDLE_DTYPE
from parl_dqn.compiler.frontend.values import Later, Selection, Size, Traced
from parl_dqn.compiler.graph import Invalid, Unsupported
from parl_dqn.compiler.ops.indexing import SELECTS
from parl_dqn.compiler.ops.known import known_value

OPERATIONS: dict[type, Callable[..., Any]] = {}  # a type's operators, given the tracer first

_IMMUTABLE = {*NUMBERS, type(None), bool, str, range, slice, type(...), UnionType, frozenset}


class Operators(Lookup):
    def plain(self, value: Any) -> Any:
        """`value` with its containers read out, if it holds nothing whose methods are unknown."""
        if type(value) is tuple:  # as every call's arguments are
            return tuple([self.plain(self.taken_in(part)) for part in value])
        if isinstance(value, list | tuple) and not inspect.isfunction(type(value).__eq__):
            return (list if isinstance(value, list) else tuple)(
                map(self.plain, self.iterate(value))
            )
        if isinstance(value, Size):
            return int(value)
        if isinstance(value, Selection):
            raise Unsupported(SELECTS)
        if type(value) is set and self.is_made(value):
            return frozenset(value)
        if type(value) in (*_IMMUTABLE, Traced, Live, Later) or isinstance(
            value, type | Enum | np.generic | np.dtype | PADDLE_DTYPE
        ):
            return value
        raise Unsupported(f"it computes with a {type(value).__name__}")

    def pinned(self, value: Any) -> Any:
        """As a constant of this trace."""
        value = self.plain(value)
        if isinstance(value, Traced) and (known := known_value(value.current())) is not None:
            return known.tolist()
        if isinstance(value, Traced | Later):
            raise Unsupported("Python needs a tensor's value")
        if isinstance(value, list | tuple):
            return type(value)(map(self.pinned, value))
        return self.recording.pin(value) if isinstance(value, Live) else value

    def bind(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """The real function, with those arguments as constants."""
        return partial(
            function, *self.pinned(args), **{k: self.pinned(x) for k, x in kwargs.items()}
        )

    def compute(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A pure function of numbers and arrays. Given a Live, it is called again for each run."""
        given = self.plain((args, tuple(kwargs.values())))
        lives = _lives(given)

        def result(of: Callable[[Any], Any]) -> Any:
            first, named = _filled(given, of)
            return function(*first, **dict(zip(kwargs, named)))

        if any(isinstance(x, Later) for x in lives):
            return Later(lambda: result(_value_after_a_run))
        value = result(lambda live: _read_only(live.value))
        if not any(live.read for live in lives):
            return self.as_fixed(value)

        def read() -> Any:
            return result(lambda live: live.read() if live.read else live.value)

        if not kwargs and lives == list(args[:1]) and (first := lives[0].read):  # as most are
            rest = given[0][1:]
            return self._as_live(value, lambda: function(first(), *rest))
        return self._as_live(value, read)

    def as_fixed(self, value: Any) -> Any:
        """A pure function's result, as the traced code holds it."""
        if type(value) is dict:
            return self.made(value)
        if type(value) in (list, tuple):
            return self.made(type(value)(map(self.as_fixed, value)))
        return Live(value) if isinstance(value, np.ndarray) else value

    def _as_live(self, value: Any, read: Callable[[], Any]) -> Any:
        if isinstance(value, list | tuple):
            self.guards.require(lambda: len(read()))
            parts = [self._as_live(v, lambda i=i: read()[i]) for i, v in enumerate(value)]  # type: ignore[misc]
            return type(value)(parts)
        if type(value) not in (*NUMBERS, np.ndarray):
            return self.guards.require(read)
        if type(value) is np.ndarray:
            self.guards.require(lambda: form_of(read()))
        return Live(value, read)

    def operate(self, function: Any, *operands: Any, in_place: bool = False) -> Any:
        first = operands[0]
        if in_place and isinstance(first, list) and function is operator.add:
            self.call(self.attribute(first, "extend"), operands[1:])
            return first
        if in_place and isinstance(
            first.value if type(first) is Live else first, np.ndarray | list
        ):
            raise Unsupported("it changes an array or a list in place")
        if in_place and isinstance(first, Later) and not first.is_number:
            raise Unsupported("it changes an array in place")
        if any(isinstance(operand, Traced) for operand in operands):
            return OPERATIONS[Traced](self, function, *operands)
        if function is operator.add and all(isinstance(x, list | tuple) for x in operands):
            kind: Any = list if isinstance(first, list) else tuple
            return self.made(kind(self.iterate(first)) + kind(self.iterate(operands[1])))
        if function is operator.mul and isinstance(first, list):
            return self.made([*self.iterate(first)] * self.pinned(operands[1]))
        if isinstance(result := self.compute(function, *operands), Later):
            result.is_number = all(map(_is_number, operands))
        return result

    def same(self, one: Any, other: Any) -> bool:
        if isinstance(one, Live) and isinstance(other, Live) and one is not other:
            raise Unsupported("it asks whether two arrays are the same")
        if isinstance(one, Traced) and isinstance(other, Traced) and one is not other:
            from_outside = one.storage.owner is not None and other.storage.owner is not None
            if from_outside and (one.original or other.original):
                raise Unsupported("it asks whether two tensors are the same")
        return one is other

    def truth(self, value: Any) -> bool:
        if isinstance(value, Traced | Later | Selection):
            raise Unsupported("Python branches on a tensor's value")
        if isinstance(value, Live | np.generic) or type(value) in _IMMUTABLE:
            return self.compute(bool, value)
        if (method := self.special(value, "__bool__")) is not MISSING:
            return self.call(method, [])
        return in_class(type(value), "__len__") is MISSING or self.truth(self.length(value))

    def length(self, value: Any) -> Any:
        if isinstance(value, Traced | Live):
            return self.attribute(value, "shape")[0]
        self.require_unchanged(value)
        if isinstance(method := self.special(value, "__len__"), MethodType):
            return self.call(method, [])
        if isinstance(value, tuple | str | range | frozenset) or self.is_made(value):
            return len(value)
        if not isinstance(value, list | dict | deque | set):
            raise Unsupported(f"it takes the length of a {type(value).__name__}")
        return self.guards.length(value)

    def subscript(self, owner: Any, key: Any) -> Any:
        if isinstance(owner, Traced):
            return OPERATIONS[Traced](self, operator.getitem, owner, key)
        if isinstance(owner, Live | Later | str | range):
            return self.compute(operator.getitem, owner, key)
        if isinstance(method := self.special(owner, "__getitem__"), MethodType):
            return self.call(method, [key])
        if isinstance(owner, dict):
            return self.entry(owner, key)
        key = self.pinned(key)
        if not isinstance(owner, list | tuple | deque):
            raise Unsupported(f"it indexes a {type(owner).__name__}")
        self.require_unchanged(owner)
        if isinstance(key, slice):
            return self.made(
                (tuple if isinstance(owner, tuple) else list)(self.iterate(owner))[key]
            )
        return self.read(ITEM, owner, key)

    def entry(self, table: dict[Any, Any], key: Any) -> Any:
        """`dict.__getitem__`."""
        if (value := self.read(ENTRY, table, key := self.pinned(key))) is MISSING:
            raise Invalid(f"a dict has no {key!r}")
        return value

    def contains(self, owner: Any, value: Any) -> bool:
        if isinstance(method := self.special(owner, "__contains__"), MethodType):
            return self.truth(self.call(method, [value]))
        if isinstance(owner, dict):
            return self.read(ENTRY, owner, self.pinned(value)) is not MISSING
        if isinstance(owner, set) and not self.is_made(owner):
            return self.guards.require(partial(owner.__contains__, self.pinned(value)))
        return self.compute(operator.contains, owner, value)

    def entries(self, table: Any) -> dict[Any, Any]:
        if type(table) not in (dict, OrderedDict):
            raise Unsupported(f"it reads all of a {type(table).__name__}")
        self.require_unchanged(table)
        keys = list(table) if self.is_made(table) else self.guards.keys(table)
        return {key: self.read(ENTRY, table, key) for key in keys}

    def iterate(self, value: Any) -> Iterator[Any]:
        if isinstance(value, Iterator):
            return self.require_made(value, "an iterator")
        if isinstance(value, str | range | frozenset) or (
            type(value) in (list, set) and self.is_made(value)
        ):
            return self.made(iter(value))
        if not isinstance(value, Traced | Live):
            if isinstance(method := self.special(value, "__iter__"), MethodType):
                return self.iterate(self.call(method, []))
            if isinstance(value, dict):
                return self.made(iter(self.entries(value)))
        count = self.pinned(self.length(value))
        return self.made(iter([self.subscript(value, index) for index in range(count)]))


def _lives(value: Any) -> list[Any]:
    if isinstance(value, Traced):
        raise Unsupported("Python needs a tensor's value")
    if isinstance(value, list | tuple):
        return [live for part in value for live in _lives(part)]
    return [value] if isinstance(value, Live | Later) else []


def _filled(value: Any, of: Callable[[Live], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)([_filled(part, of) for part in value])
    return of(value) if type(value) in (Live, Later) else value


def _value_after_a_run(value: Live | Later) -> Any:
    if isinstance(value, Later):
        return value.read()
    return _read_only(value.read() if value.read else value.value)


def _is_number(value: Any) -> bool:
    if isinstance(value, Later):
        return value.is_number
    return type(value.value if isinstance(value, Live) else value) in NUMBERS


def _read_only(value: Any) -> Any:
    """So that a call with `out=` fails, and does not write."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value
