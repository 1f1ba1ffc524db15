"""What Python's operations mean in a trace.

Values are Traced tensors, Live numbers and arrays, and ordinary objects. Whatever is read from an
object that the trace did not make is guarded. Only what is known to be pure is ever really run.
"""

import builtins
import inspect
import operator
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from pathlib import Path
from types import FunctionType, MethodType, ModuleType, UnionType, WrapperDescriptorType
from typing import Any

import numpy as np
import paddle

from parl_dqn.compiler.frontend.bytecode import Frame
from parl_dqn.compiler.frontend.guard_kernels import ATTRIBUTE, ENTRY, ITEM
from parl_dqn.compiler.frontend.guards import MISSING, NUMBERS, Guards, Live, LiveTensor, form_of
from parl_dqn.compiler.frontend.recording import PADDLE_DTYPE, Recording, Traced
from parl_dqn.compiler.graph import Invalid, Unsupported

# How to trace a function, by its id; and the attributes and operators of a type, by the type.
RULES: dict[int, tuple[Any, Callable[..., Any]]] = {}
ATTRIBUTES: dict[type, Callable[["Tracer", Any, str], Any]] = {}
OPERATIONS: dict[type, Callable[..., Any]] = {}

_MOST_INSTRUCTIONS = 300_000
_IMMUTABLE = {*NUMBERS, type(None), bool, str, range, slice, type(...), UnionType, frozenset}
_PADDLE = Path(paddle.__file__).parent


@dataclass
class Rule:
    """A callable that the tracer made. It is called with traced values."""

    run: Callable[..., Any]


@dataclass
class Manager:
    """A context manager. `enter` returns what leaves it."""

    enter: Callable[[], Callable[[], None]]


@dataclass
class Super:
    after: type
    owner: Any


def rule(*functions: Any) -> Callable[[Callable[..., Any]], Any]:
    """Enters `how(tracer, *args)` for calls of those functions."""

    def enter(how: Callable[..., Any]) -> Any:
        RULES.update({id(function): (function, how) for function in functions})
        return how

    return enter


class Tracer:
    def __init__(self, guards: Guards) -> None:
        self.guards, self.recording = guards, Recording(guards)
        self.frames: list[Frame] = []
        self.overrides: dict[tuple[int, str], Any] = {}  # attributes, while a `with` lasts
        self.unentered = 0  # calls of set_grad_enabled that no `with` will undo
        self._made: dict[int, Any] = {}
        self._instructions = 0

    def count_instruction(self) -> None:
        self._instructions += 1
        if self._instructions > _MOST_INSTRUCTIONS:
            raise Unsupported("it runs too long to trace")

    def place(self) -> str:
        """The innermost line that is not Paddle's own, as ", at file:line"."""
        paths = [(Path(frame.code.co_filename), frame.line) for frame in self.frames]
        own = [(path, line) for path, line in paths if _PADDLE not in path.parents]
        return "".join(f", at {path.name}:{line}" for path, line in own[-1:])

    def made(self, value: Any) -> Any:
        """Notes an object as the trace's own: it may be changed, and needs no guards."""
        self._made[id(value)] = value
        return value

    def require_made(self, value: Any, what: str) -> Any:
        if id(value) not in self._made:
            raise Unsupported(f"it changes {what}")
        return value

    def taken_in(self, value: Any) -> Any:
        """An object from outside, as the traced code holds it."""
        if isinstance(value, LiveTensor):
            return self.recording.replaced_tensor(value)
        if isinstance(value, paddle.Tensor):
            return self.recording.tensor(value)
        if type(value) is np.ndarray:
            self.guards.require(lambda: form_of(value))
            return Live(value, lambda: value)
        return value

    def _read(self, kind: int, owner: Any, key: Any) -> Any:
        fixed = id(owner) in self._made or isinstance(owner, tuple | MethodType)
        fixed = fixed or _is_library(owner)
        return self.taken_in(self.guards.read(kind, owner, key, guarded=not fixed))

    # Attributes.

    def global_value(self, function: FunctionType, name: str) -> Any:
        guarded = not _is_library(function)
        for table in (function.__globals__, vars(builtins)):
            if (value := self.guards.read(ENTRY, table, name, guarded)) is not MISSING:
                return self.taken_in(value)
            guarded = False
        raise Invalid(f"{name} is not defined")

    def attribute(self, owner: Any, name: str, default: Any = MISSING) -> Any:
        value = self._attribute(owner, name)
        if value is MISSING and default is MISSING:
            raise Invalid(f"a {type(owner).__name__} has no {name}")
        return default if value is MISSING else value

    def _attribute(self, owner: Any, name: str) -> Any:
        kind = type(owner)
        if kind in (Traced, Live):
            return ATTRIBUTES[kind](self, owner, name)
        if (id(owner), name) in self.overrides:
            return self.overrides[id(owner), name]
        if isinstance(owner, ModuleType) and name in vars(owner):
            return self._read(ENTRY, vars(owner), name)
        if isinstance(owner, Super):
            classes = type(owner.owner).__mro__
            found = self._in_classes(classes[classes.index(owner.after) + 1 :], name)
            return self._bound(found, owner.owner, name)
        if isinstance(owner, type) and any(name in vars(base) for base in owner.__mro__):
            found = _static(owner, name)
            if not isinstance(found, classmethod):
                return self._read(ATTRIBUTE, owner, name)
            return MethodType(self._in_classes(owner.__mro__, name).__func__, owner)
        if not isinstance(_static(kind, "__getattribute__"), WrapperDescriptorType):
            raise Unsupported(f"{kind.__name__} has its own __getattribute__")

        found, table = _static(kind, name), getattr(owner, "__dict__", None)
        in_table = table is not None and name in table and not inspect.isdatadescriptor(found)
        slot = inspect.isdatadescriptor(found) and type(found).__module__ in _BUILT_IN_MODULES
        plain = found is not MISSING and not hasattr(type(found), "__get__")
        if in_table or plain or (slot and not isinstance(found, property)):
            return self._read(ATTRIBUTE, owner, name)
        if type(table) is dict and id(owner) not in self._made and kind is not OrderedDict:
            self._read(ENTRY, table, name)  # which must stay absent
        if found is MISSING and (fallback := _static(kind, "__getattr__")) is not MISSING:
            if id(fallback) not in RULES:
                self.special(owner, name)  # and so must this
                return self.call(self.special(owner, "__getattr__"), [name])
            return self.call(fallback, [owner, name])
        return self.special(owner, name)

    def special(self, owner: Any, name: str) -> Any:
        """What the class has under that name, bound to `owner`, or MISSING."""
        kind = type(owner)
        if kind.__module__ in _BUILT_IN_MODULES:
            return self._bound(_static(kind, name), owner, name)
        if id(owner) not in self._made and not isinstance(owner, tuple):
            self.guards.add(ATTRIBUTE, owner, "__class__", kind)
        if (found := _static(kind, name)) is getattr(kind, name, MISSING):
            self.guards.add(ATTRIBUTE, kind, name, found)
            return self._bound(found, owner, name)
        return self._bound(self._in_classes(kind.__mro__, name), owner, name)

    def _in_classes(self, classes: tuple[type, ...], name: str) -> Any:
        for table in map(vars, classes):
            found = table.get(name, MISSING)
            self.guards.require(partial(_has, table, name, found), settled=True)
            if found is not MISSING:
                return found
        return MISSING

    def _bound(self, found: Any, owner: Any, name: str) -> Any:
        if isinstance(found, FunctionType):
            return MethodType(found, owner)
        if isinstance(found, staticmethod):
            return found.__func__
        if isinstance(found, classmethod):
            return MethodType(found.__func__, type(owner))
        if type(found) is property:
            return self.call(found.fget, [owner])
        if type(found) is cached_property:
            self.require_made(owner, name)
            return vars(owner).setdefault(name, self.call(found.func, [owner]))
        if inspect.ismethoddescriptor(found) and hasattr(found, "__objclass__"):
            return ATTRIBUTES[object](self, owner, name)
        if hasattr(type(found), "__get__"):
            raise Unsupported(f"{name} is a {type(found).__name__}")
        return found if found is MISSING else self.taken_in(found)

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        stops = isinstance(owner, Traced) and name == "stop_gradient" and value is True
        if stops and owner.source is None and not (owner.used and owner.node.learns):
            owner.node = self.call(self.attribute(owner, "detach"), []).node
            return
        self.require_made(owner, f"the attribute {name}")
        kind = type(owner)
        if kind.__setattr__ is not object.__setattr__ or type(_static(kind, name)) is property:
            raise Unsupported(f"{kind.__name__} sets {name} in its own way")
        setattr(owner, name, value)

    # Calls.

    def call(self, function: Any, args: Any, kwargs: dict[str, Any] | None = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(function, Rule):
            return function.run(*args, **kwargs)
        if id(function) in RULES:
            return RULES[id(function)][1](self, *args, **kwargs)
        if isinstance(function, MethodType):
            return self.call(function.__func__, [self.taken_in(function.__self__), *args], kwargs)
        if type(function) is partial:
            given = [*self.iterate(function.args), *args]
            return self.call(function.func, given, {**self.entries(function.keywords), **kwargs})
        if isinstance(function, FunctionType):
            return self._call_python(function, args, kwargs)
        if isinstance(function, type):
            return self._construct(function, args, kwargs)
        if isinstance(_static(type(function), "__call__"), FunctionType):
            return self.call(self.special(function, "__call__"), args, kwargs)
        raise Unsupported(f"it calls {getattr(function, '__name__', type(function).__name__)}")

    def _call_python(self, function: FunctionType, args: Any, kwargs: dict[str, Any]) -> Any:
        if function.__globals__.get("__name__") == "decorator":  # Paddle 2's no_grad is made so
            held = {
                n: c.cell_contents
                for n, c in zip(function.__code__.co_freevars, function.__closure__ or ())
            }
            return self.call(held["caller"], [held["func"], *held["extras"], *args], kwargs)
        module = function.__globals__.get("__name__", "")
        if module.startswith(("paddle.tensor.", "paddle.nn.functional.", "random", "logging")):
            raise Unsupported(f"it calls {function.__name__}")
        steps = Frame(self, function, args, kwargs).run()
        if inspect.isgeneratorfunction(function):
            return self.made(steps)
        try:
            next(steps)
        except StopIteration as end:
            return end.value
        raise Unsupported(f"{function.__name__} is a coroutine")

    def _construct(self, kind: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if issubclass(kind, BaseException):
            raise Invalid(f"it raises {kind.__name__}")
        if kind.__bases__ == (tuple,) and hasattr(kind, "_fields"):
            return kind(*args, **kwargs)
        ordinary = type(kind).__call__ is type.__call__ and kind.__new__ is object.__new__
        if not ordinary or hasattr(kind, "__del__") or issubclass(kind, paddle.nn.Layer):
            raise Unsupported(f"it makes a {kind.__name__}")
        made = self.made(object.__new__(kind))
        self.call(self.special(made, "__init__"), args, kwargs)
        return made

    def enter(self, manager: Any) -> Rule:
        if type(manager) in OPERATIONS:
            manager = OPERATIONS[type(manager)](self, manager)
        if not isinstance(manager, Manager):
            raise Unsupported(f"it uses `with` on a {type(manager).__name__}")
        leave = manager.enter()
        return Rule(lambda *error: leave())

    # Values.

    def plain(self, value: Any) -> Any:
        """`value` with its containers read out, if it holds nothing whose methods are unknown."""
        if isinstance(value, list | tuple) and not inspect.isfunction(type(value).__eq__):
            return (list if isinstance(value, list) else tuple)(
                map(self.plain, self.iterate(value))
            )
        if type(value) in (*_IMMUTABLE, Traced, Live) or isinstance(
            value, type | Enum | np.generic | np.dtype | PADDLE_DTYPE
        ):
            return value
        raise Unsupported(f"it computes with a {type(value).__name__}")

    def pinned(self, value: Any) -> Any:
        """As a constant of this trace."""
        value = self.plain(value)
        if isinstance(value, Traced):
            raise Unsupported("Python needs a tensor's value")
        if isinstance(value, list | tuple):
            return type(value)(map(self.pinned, value))
        return self.recording.pin(value) if isinstance(value, Live) else value

    def compute(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A pure function of numbers and arrays. Given a Live, it is called again for each run."""
        given = self.plain((args, tuple(kwargs.values())))
        lives = _lives(given)

        def result(of: Callable[[Live], Any]) -> Any:
            first, named = _filled(given, of)
            return function(*first, **dict(zip(kwargs, named)))

        value = result(lambda live: _read_only(live.value))
        if not any(live.read for live in lives):
            return _as_fixed(value)

        def read() -> Any:
            return result(lambda live: live.read() if live.read else live.value)

        if not kwargs and lives == list(args[:1]) and (first := lives[0].read):  # as most are
            rest = given[0][1:]
            return self._as_live(value, lambda: function(first(), *rest))
        return self._as_live(value, read)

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
        if any(isinstance(operand, Traced) for operand in operands):
            return OPERATIONS[Traced](self, function, *operands)
        if function is operator.add and all(isinstance(x, list | tuple) for x in operands):
            kind: Any = list if isinstance(first, list) else tuple
            return self.made(kind(self.iterate(first)) + kind(self.iterate(operands[1])))
        return self.compute(function, *operands)

    def same(self, one: Any, other: Any) -> bool:
        if isinstance(one, Live) and isinstance(other, Live) and one is not other:
            raise Unsupported("it asks whether two arrays are the same")
        return one is other

    def truth(self, value: Any) -> bool:
        if isinstance(value, Traced):
            raise Unsupported("Python branches on a tensor's value")
        if isinstance(value, Live | np.generic) or type(value) in _IMMUTABLE:
            return self.compute(bool, value)
        if (method := self.special(value, "__bool__")) is not MISSING:
            return self.call(method, [])
        return _static(type(value), "__len__") is MISSING or self.truth(self.length(value))

    # Containers.

    def length(self, value: Any) -> Any:
        if isinstance(value, Traced | Live):
            return self.attribute(value, "shape")[0]
        if isinstance(method := self.special(value, "__len__"), MethodType):
            return self.call(method, [])
        if isinstance(value, tuple | str | range | frozenset) or id(value) in self._made:
            return len(value)
        if not isinstance(value, list | dict | deque | set):
            raise Unsupported(f"it takes the length of a {type(value).__name__}")
        return self.guards.length(value)

    def subscript(self, owner: Any, key: Any) -> Any:
        if isinstance(owner, Traced):
            return OPERATIONS[Traced](self, operator.getitem, owner, key)
        if isinstance(owner, Live | str | range):
            return self.compute(operator.getitem, owner, key)
        if isinstance(method := self.special(owner, "__getitem__"), MethodType):
            return self.call(method, [key])
        key = self.pinned(key)
        if isinstance(owner, dict):
            if (value := self._read(ENTRY, owner, key)) is MISSING:
                raise Invalid(f"a dict has no {key!r}")
            return value
        if not isinstance(owner, list | tuple | deque):
            raise Unsupported(f"it indexes a {type(owner).__name__}")
        if isinstance(key, slice):
            return self.made(
                (tuple if isinstance(owner, tuple) else list)(self.iterate(owner))[key]
            )
        return self._read(ITEM, owner, key)

    def contains(self, owner: Any, value: Any) -> bool:
        if isinstance(method := self.special(owner, "__contains__"), MethodType):
            return self.truth(self.call(method, [value]))
        if isinstance(owner, dict):
            return self._read(ENTRY, owner, self.pinned(value)) is not MISSING
        return self.compute(operator.contains, owner, value)

    def entries(self, table: Any) -> dict[Any, Any]:
        if type(table) not in (dict, OrderedDict):
            raise Unsupported(f"it reads all of a {type(table).__name__}")
        keys = list(table) if id(table) in self._made else self.guards.keys(table)
        return {key: self._read(ENTRY, table, key) for key in keys}

    def iterate(self, value: Any) -> Iterator[Any]:
        if isinstance(value, Iterator):
            return self.require_made(value, "an iterator")
        if isinstance(value, str | range) or (type(value) is list and id(value) in self._made):
            return self.made(iter(value))
        if not isinstance(value, Traced | Live):
            if isinstance(method := self.special(value, "__iter__"), MethodType):
                return self.iterate(self.call(method, []))
            if isinstance(value, dict):
                return self.made(iter(self.entries(value)))
        count = self.pinned(self.length(value))
        return self.made(iter([self.subscript(value, index) for index in range(count)]))


_BUILT_IN_MODULES = "builtins", "collections", "_collections"


def _is_library(function: Any) -> bool:
    """Such a function may be replaced, but its code and the names in its module are left alone."""
    package = isinstance(function, FunctionType) and function.__globals__.get("__package__")
    return (package or "").partition(".")[0] in ("paddle", "parl_dqn")


def _has(table: Any, name: str, value: Any) -> bool:
    return table.get(name, MISSING) is value


def _static(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


def _lives(value: Any) -> list[Live]:
    if isinstance(value, Traced):
        raise Unsupported("Python needs a tensor's value")
    if isinstance(value, list | tuple):
        return [live for part in value for live in _lives(part)]
    return [value] if isinstance(value, Live) else []


def _filled(value: Any, of: Callable[[Live], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)([_filled(part, of) for part in value])
    return of(value) if type(value) is Live else value


def _read_only(value: Any) -> Any:
    """So that a call with `out=` fails, and does not write."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _as_fixed(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_as_fixed, value))
    return Live(value) if isinstance(value, np.ndarray) else value
