"""Names and attributes in a trace. Whatever is read from an object from outside is guarded."""

import builtins
import inspect
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from types import FunctionType, MethodType, ModuleType, WrapperDescriptorType
from typing import Any

import numpy as np
import paddle

from parl_dqn._paddle.private import has_memory
from parl_dqn.compiler.frontend.effects import Effect
from parl_dqn.compiler.frontend.guard_kernels import ATTRIBUTE, ENTRY, IN_CLASS
from parl_dqn.compiler.frontend.guards import MISSING, Guards, Live, LiveTensor, form_of, in_class
from parl_dqn.compiler.frontend.recording import Recording
from parl_dqn.compiler.frontend.values import Later, Selection, Traced
from parl_dqn.compiler.graph import Invalid, Unsupported
from parl_dqn.compiler.ops.arithmetic import detach

# How to trace a function, by its id; and a type's attributes. Each takes the tracer first.
RULES: dict[int, tuple[Any, Callable[..., Any]]] = {}
ATTRIBUTES: dict[type, Callable[[Any, Any, str], Any]] = {}

_BUILT_IN_MODULES = "builtins", "collections", "_collections"


@dataclass
class Super:
    after: type
    owner: Any


class Lookup:
    """The first of the tracer's three layers. Properties and `__getattr__` need the last one."""

    def __init__(self, guards: Guards) -> None:
        self.guards, self.recording = guards, Recording(guards)
        self.overrides: dict[tuple[int, str], Any] = {}  # attributes, while a `with` lasts
        self.effects: dict[Any, Effect] = {}  # those on an entry, by its table's id and its key
        self.changed: set[int] = set()  # the ids of containers from outside that an effect changes
        self._made: dict[int, Any] = {}

    def call(self, function: Any, args: Any, kwargs: dict[str, Any] | None = None) -> Any:
        raise NotImplementedError

    def is_made(self, value: Any) -> bool:
        return id(value) in self._made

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
        if isinstance(value, paddle.Tensor) and has_memory(value):
            return self.recording.tensor(value)
        if type(value) is np.ndarray:
            self.guards.require(lambda: form_of(value))
            return Live(value, lambda: value)
        return value

    def read(self, kind: int, owner: Any, key: Any) -> Any:
        if kind == ENTRY and (id(owner), key) in self.effects:
            return self.effects[id(owner), key].value
        fixed = id(owner) in self._made or isinstance(owner, tuple | MethodType)
        return self.taken_in(self.guards.read(kind, owner, key, guarded=not fixed))

    def global_value(self, function: FunctionType, name: str) -> Any:
        for table in (function.__globals__, vars(builtins)):
            if (value := self.read(ENTRY, table, name)) is not MISSING:
                return value
        raise Invalid(f"{name} is not defined")

    def attribute(self, owner: Any, name: str, default: Any = MISSING) -> Any:
        value = self._attribute(owner, name)
        if value is MISSING and default is MISSING:
            raise Invalid(f"a {type(owner).__name__} has no {name}")
        return default if value is MISSING else value

    def _attribute(self, owner: Any, name: str) -> Any:
        kind = type(owner)
        if kind in (Traced, Live, Later, Selection):
            return ATTRIBUTES[kind](self, owner, name)
        if (id(owner), name) in self.overrides:
            return self.overrides[id(owner), name]
        if self.has_written(owner, name):
            return self.effects[id(vars(owner)), name].value
        if isinstance(owner, ModuleType) and name in vars(owner):
            return self.read(ENTRY, vars(owner), name)
        if isinstance(owner, ModuleType) and owner.__name__ == "parl_dqn":
            return self.read(ATTRIBUTE, owner, name)  # it imports its names on first use
        if isinstance(owner, Enum) and name in ("name", "value"):
            return self.taken_in(getattr(owner, name))
        if isinstance(owner, Super):
            classes = type(owner.owner).__mro__
            found = self._in_classes(classes[classes.index(owner.after) + 1 :], name)
            return self._bound(found, owner.owner, name)
        if isinstance(owner, type) and any(name in vars(base) for base in owner.__mro__):
            found = in_class(owner, name)
            if not isinstance(found, classmethod):
                return self.read(ATTRIBUTE, owner, name)
            return MethodType(self._in_classes(owner.__mro__, name).__func__, owner)
        if not isinstance(in_class(kind, "__getattribute__"), WrapperDescriptorType):
            raise Unsupported(f"{kind.__name__} has its own __getattribute__")

        found, table = in_class(kind, name), getattr(owner, "__dict__", None)
        in_table = table is not None and name in table and not inspect.isdatadescriptor(found)
        slot = inspect.isdatadescriptor(found) and type(found).__module__ in _BUILT_IN_MODULES
        plain = found is not MISSING and not hasattr(type(found), "__get__")
        if in_table and isinstance(owner, paddle.nn.Layer):  # its guard takes a short cut
            self.guards.add(IN_CLASS, kind, "__getattribute__", in_class(kind, "__getattribute__"))
        if in_table or plain or (slot and not isinstance(found, property)):
            return self.read(ATTRIBUTE, owner, name)
        if type(table) is dict and id(owner) not in self._made and kind is not OrderedDict:
            self.read(ENTRY, table, name)  # which must stay absent
        if found is MISSING and (fallback := in_class(kind, "__getattr__")) is not MISSING:
            if id(fallback) not in RULES:
                self.special(owner, name)  # and so must this
                return self.call(self.special(owner, "__getattr__"), [name])
            self.guards.add(IN_CLASS, kind, "__getattr__", fallback)
            return self.call(fallback, [owner, name])
        return self.special(owner, name)

    def special(self, owner: Any, name: str) -> Any:
        """What the class has under that name, bound to `owner`, or MISSING."""
        kind = type(owner)
        if kind.__module__ in _BUILT_IN_MODULES:
            return self._bound(in_class(kind, name), owner, name)
        if id(owner) not in self._made and not isinstance(owner, tuple):
            self.guards.add(ATTRIBUTE, owner, "__class__", kind)
        self.guards.add(IN_CLASS, kind, name, found := in_class(kind, name))
        return self._bound(found, owner, name)

    def _in_classes(self, classes: tuple[type, ...], name: str) -> Any:
        for table in map(vars, classes):
            found = table.get(name, MISSING)
            self.guards.require(partial(_has, table, name, found))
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
            return ATTRIBUTES[object](self, owner, found.__name__)
        if isinstance(getter := in_class(type(found), "__get__"), FunctionType):
            return self.call(getter, [found, owner, type(owner)])
        if hasattr(type(found), "__get__"):
            raise Unsupported(f"{name} is a {type(found).__name__}")
        return found if found is MISSING else self.taken_in(found)

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if not isinstance(owner, Traced):
            self.call(self.special(owner, "__setattr__"), [name, value])
        elif name == "grad" and owner.source is not None and isinstance(value, Traced):
            self.recording.set_gradient(owner.source, detach(value.current()))
        elif name != "stop_gradient" or value is not True:
            raise Unsupported(f"it sets a tensor's {name}")
        elif self.recording.learns(owner):
            if owner.source is not None or owner.used:
                raise Unsupported("it stops the gradient of a tensor that is in use")
            owner.node = self.call(self.attribute(owner, "detach"), []).node

    def store_attribute(self, owner: Any, name: str, value: Any) -> None:
        """`object.__setattr__`."""
        if type(found := in_class(type(owner), name)) is property and found.fset:
            self.call(found.fset, [owner, value])
        elif self.is_made(owner) and not isinstance(in_class(type(found), "__set__"), FunctionType):
            object.__setattr__(owner, name, value)
        elif inspect.isdatadescriptor(found) or not isinstance(_table_of(owner), dict):
            raise Unsupported(f"it changes the attribute {name}")
        elif (id(owner), name) in self.overrides:
            raise Unsupported(f"it changes the attribute {name}, which is set for the time being")
        else:
            self.store_entry(vars(owner), name, value)

    def store_entry(self, table: dict[Any, Any], key: Any, value: Any) -> None:
        apply = partial(table.__setitem__, key)
        self.write_entry(table, key, Effect(apply, value, partial(table.get, key), [table]))

    def write_entry(self, table: dict[Any, Any], key: Any, effect: Effect) -> None:
        """From now on the trace reads its value there. The table itself changes after a run."""
        self.effects[id(table), key] = effect
        self.changed.add(id(table))

    def add_effect(self, effect: Effect) -> None:
        self.effects[len(self.effects)] = effect
        self.changed.update(map(id, effect.containers))

    def has_written(self, owner: Any, name: str) -> bool:
        return bool(self.changed) and (id(_table_of(owner)), name) in self.effects

    def require_unchanged(self, container: Any) -> None:
        if id(container) in self.changed:
            raise Unsupported(f"it reads a {type(container).__name__} that it has changed")


def _table_of(owner: Any) -> Any:
    try:
        return object.__getattribute__(owner, "__dict__")
    except AttributeError:
        return None


def _has(table: Any, name: str, value: Any) -> bool:
    return table.get(name, MISSING) is value
