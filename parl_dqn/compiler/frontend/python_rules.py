"""The parts of Python and NumPy that a trace may use. Whatever is not here ends the trace."""

import functools
import itertools
import math
import operator
from collections import deque
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.ownership import is_builtin
from parl_dqn.compiler.frontend.effects import Effect
from parl_dqn.compiler.frontend.guards import MISSING, Live
from parl_dqn.compiler.frontend.lookup import ATTRIBUTES, Super
from parl_dqn.compiler.frontend.tensor_rules import array_of, number_of
from parl_dqn.compiler.frontend.tracer import Rule, Tracer, rule
from parl_dqn.compiler.frontend.values import Later, Traced
from parl_dqn.compiler.graph import Unsupported

_NUMPY = """arange argmax argmin clip concatenate count_nonzero cumsum dot
eye full full_like linspace max mean min ones ones_like outer prod repeat reshape round split stack
std sum tile transpose where zeros zeros_like float32 float64 int32 int64"""
_ARRAY_METHODS = """all any argmax astype clip copy flatten item max mean min ravel reshape squeeze
std sum tolist transpose"""
_CHANGING_METHODS = (
    "append",
    "extend",
    "insert",
    "pop",
    "reverse",
    "update",
    "remove",
    "__setitem__",
)
_A_TENSOR = functools.cache(lambda: paddle.zeros([1]))

for _function in (
    *(bool, divmod, range, round, slice, str, format, issubclass),
    *(value for value in vars(math).values() if callable(value) and not isinstance(value, type)),
    *(getattr(np, name) for name in _NUMPY.split()),
    *(value for value in vars(np).values() if isinstance(value, np.ufunc)),
):
    rule(_function)(
        partial(lambda f, t, /, *args, **kwargs: t.compute(f, *args, **kwargs), _function)
    )
for _function in (abs, pow, operator.add, operator.sub, operator.mul, operator.truediv):
    _operator = {abs: operator.abs, pow: operator.pow}.get(_function, _function)
    rule(_function)(partial(lambda f, t, *operands: t.operate(f, *operands), _operator))


def _converted(function: Any, read: Any, t: Tracer, /, *args: Any, **kwargs: Any) -> Any:
    """These take a tensor too."""
    result = t.compute(
        function, *(read(t, x) if isinstance(x, Traced) else x for x in args), **kwargs
    )
    return Later(result.read, True) if isinstance(result, Later) and read is number_of else result


for _function in (float, int):
    rule(_function)(partial(_converted, _function, number_of))
for _function in (np.array, np.asarray):
    rule(_function)(partial(_converted, _function, array_of))


def _over_items(function: Callable[..., Any], t: Tracer, *args: Any, **kwargs: Any) -> Any:
    return t.compute(function, list(t.iterate(args[0])) if len(args) == 1 else args, **kwargs)


def _lazily(function: Callable[..., Any], t: Tracer, *iterables: Any, **options: Any) -> Any:
    return t.made(
        function(*map(t.iterate, iterables), **{k: t.pinned(v) for k, v in options.items()})
    )


for _function in (max, min, sorted):
    rule(_function)(partial(_over_items, _function))
for _function in (zip, itertools.chain, itertools.pairwise):
    rule(_function)(partial(_lazily, _function))

rule(object.__setattr__)(Tracer.store_attribute)
rule(MethodType)(lambda t, function, owner: MethodType(function, owner))
rule(set)(lambda t, values=(): t.made(set(t.pinned([*t.iterate(values)]))))
rule(len)(Tracer.length)
rule(iter)(Tracer.iterate)
rule(getattr)(Tracer.attribute)
rule(vars)(lambda t, owner: t.attribute(owner, "__dict__"))
rule(setattr)(Tracer.set_attribute)
rule(hasattr)(lambda t, owner, name: t.attribute(owner, name, _lazily) is not _lazily)
rule(callable)(lambda t, value: isinstance(value, Rule) or callable(value))
rule(next)(lambda t, values, *default: next(t.require_made(values, "an iterator"), *default))
rule(list)(lambda t, values=(): t.made(list(t.iterate(values))))
rule(tuple)(lambda t, values=(): tuple(t.iterate(values)))
rule(reversed)(lambda t, values: t.made(iter(list(t.iterate(values))[::-1])))
rule(enumerate)(lambda t, values, start=0: t.made(enumerate(t.iterate(values), t.pinned(start))))
rule(any)(lambda t, values: any(map(t.truth, t.iterate(values))))
rule(all)(lambda t, values: all(map(t.truth, t.iterate(values))))
rule(partial)(lambda t, function, *args, **kwargs: partial(function, *args, **kwargs))
rule(is_builtin)(lambda t, *args: is_builtin(*args))  # of a method, whose lookup is already guarded


@rule(dict)
def _dict(t: Tracer, values: Any = (), /, **more: Any) -> Any:
    if isinstance(values, dict):
        return t.made({**t.entries(values), **more})
    return t.made({t.pinned(key): value for key, value in map(t.iterate, t.iterate(values))} | more)


@rule(map)
def _map(t: Tracer, function: Any, *iterables: Any) -> Any:
    return t.made(t.call(function, args) for args in zip(*map(t.iterate, iterables)))


@rule(sum)
def _sum(t: Tracer, values: Any, start: Any = 0) -> Any:
    return functools.reduce(partial(t.operate, operator.add), t.iterate(values), start)


@rule(functools.reduce)
def _reduce(t: Tracer, function: Any, values: Any, *start: Any) -> Any:
    return functools.reduce(lambda *two: t.call(function, two), t.iterate(values), *start)


def _example(t: Tracer, value: Any) -> Any:
    """An object of the type that `value` stands for."""
    if isinstance(value, Traced):
        return _A_TENSOR() if value.source is None else value.source
    if isinstance(value, Live):
        return value.value
    if isinstance(value, Later):
        raise Unsupported("Python needs a tensor's value")
    if isinstance(value, paddle.nn.Layer):
        t.attribute(value, "__class__")
    return value


rule(isinstance)(lambda t, value, kinds: isinstance(_example(t, value), t.pinned(kinds)))
rule(type)(lambda t, value: type(_example(t, value)))


@rule(super)
def _super(t: Tracer, *args: Any) -> Super:
    frame = t.frames[-1]
    return Super(*args or (frame.slots["__class__"].cell_contents, frame.first_argument))


def _pure_method(t: Tracer, owner: Any, name: str) -> Rule:
    return Rule(partial(t.compute, lambda x, *a, **k: getattr(x, name)(*a, **k), owner))


def _array_attribute(t: Tracer, live: Live, name: str) -> Any:
    if name in ("shape", "ndim", "size", "dtype"):  # each is part of a Live's guarded form
        return getattr(live.value, name, MISSING)
    if name == "T":
        return t.compute(np.transpose, live)
    if name not in _ARRAY_METHODS.split():
        raise Unsupported(f"it uses {name} of an array or a number")
    return _pure_method(t, live, name)


def _later_attribute(t: Tracer, later: Later, name: str) -> Any:
    if name not in _ARRAY_METHODS.split():
        raise Unsupported("Python needs a tensor's value")
    return _pure_method(t, later, name)


def _built_in_method(t: Tracer, owner: Any, name: str) -> Rule:
    return Rule(partial(_call_method, t, owner, name))


def _call_method(t: Tracer, owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name == "__init__" and not (args or kwargs):
        return None
    if name == "__setattr__" and not isinstance(owner, type):
        return t.store_attribute(owner, *args)
    if isinstance(owner, dict) and name == "__getitem__":
        return t.entry(owner, *args)
    if type(owner) in (list, deque) and name == "append" and not t.is_made(owner):
        return t.add_effect(Effect(owner.append, args[0], lambda: owner[-1], [owner]))
    if isinstance(owner, dict) and name == "__setitem__" and not t.is_made(owner):
        return t.store_entry(owner, t.pinned(args[0]), args[1])
    if isinstance(owner, dict) and name in ("keys", "values", "items"):
        return t.made(list(getattr(t.entries(owner), name)()))
    if isinstance(owner, dict) and name == "get":
        return t.subscript(owner, args[0]) if t.contains(owner, args[0]) else [*args, None][1]
    if name in _CHANGING_METHODS:
        t.require_made(owner, f"a {type(owner).__name__}, by {name}")
        if name in ("extend", "update"):
            args = tuple(list(t.iterate(a)) if name == "extend" else _dict(t, a) for a in args)
        elif name != "append":
            args = (*t.pinned(args[:1]), *args[1:])
        return getattr(owner, name)(*args, **kwargs)
    if isinstance(owner, str | int | float | np.generic) or name in ("index", "count"):
        return _pure_method(t, owner, name).run(*args, **kwargs)
    raise Unsupported(f"it calls {name} of a {type(owner).__name__}")


ATTRIBUTES.update({Live: _array_attribute, Later: _later_attribute, object: _built_in_method})
