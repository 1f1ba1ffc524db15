"""The tracer, and what calls mean in a trace.

Values are Traced tensors, Live numbers and arrays, and ordinary objects. Whatever is read from an
object that the trace did not make is guarded. Only what is known to be pure is ever really run.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

import paddle

from parl_dqn._common.ownership import is_unpatched
from parl_dqn.compiler.frontend.bytecode import Frame
from parl_dqn.compiler.frontend.guards import Guards, in_class
from parl_dqn.compiler.frontend.lookup import RULES
from parl_dqn.compiler.frontend.operators import OPERATIONS, Operators
from parl_dqn.compiler.frontend.values import Later, Size
from parl_dqn.compiler.graph import Invalid, Unsupported

_MOST_INSTRUCTIONS = 2_000_000
_NEVER_PURE = "random", "logging"


@dataclass
class Rule:
    """A callable that the tracer made. It is called with traced values."""

    run: Callable[..., Any]


@dataclass
class Manager:
    """A context manager. `enter` returns what leaves it."""

    enter: Callable[[], Callable[[], None]]


def rule(*functions: Any) -> Callable[[Callable[..., Any]], Any]:
    """Enters `how(tracer, *args)` for calls of those functions."""

    def enter(how: Callable[..., Any]) -> Any:
        RULES.update(
            {id(function): (function, how) for function in filter(is_unpatched, functions)}
        )
        return how

    return enter


class Tracer(Operators):
    def __init__(self, guards: Guards) -> None:
        super().__init__(guards)
        self.frames: list[Frame] = []
        self.unentered = 0  # calls of set_grad_enabled that no `with` will undo
        self.computes_later = False  # whether Python computes with a tensor's value after a run
        self._instructions = 0

    def count_instruction(self) -> None:
        self._instructions += 1
        if self._instructions > _MOST_INSTRUCTIONS:
            raise Unsupported("it runs too long to trace")

    def compute(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = super().compute(function, *args, **kwargs)
        self.computes_later |= isinstance(result, Later)
        if isinstance(result, Later) and any(x.has_a_try and not x.is_paddles for x in self.frames):
            raise Unsupported("Python computes with a tensor's value inside a `try`")
        return result

    def place(self) -> str:
        """As ", in LSTM, at file:line": the user's last line, and what it calls of Paddle's."""
        outside = [at for at, frame in enumerate(self.frames) if not frame.is_paddles]
        users = [at for at in outside if self.frames[at].package != "parl_dqn"]
        if not outside:
            return ""
        frame, inner = self.frames[(users or outside)[-1]], self.frames[outside[-1] + 1 :]
        layers = [x.first_argument for x in inner if isinstance(x.first_argument, paddle.nn.Layer)]
        names = [type(layer).__name__ for layer in layers[::-1]]
        names += [x.function.__name__ for x in inner]
        where = f", at {Path(frame.code.co_filename).name}:{frame.line}"
        return f", in {names[0]}{where}" if names else where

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
            return self.call_python(function, args, kwargs)
        if isinstance(function, Size):
            return function.shape[self.pinned(args[0])] if args else self.made([*function.shape])
        if isinstance(function, type):
            return self._construct(function, args, kwargs)
        if isinstance(in_class(type(function), "__call__"), FunctionType):
            return self.call(self.special(function, "__call__"), args, kwargs)
        name = getattr(function, "__name__", type(function).__name__)
        if self.frames and self.frames[-1].is_paddles:
            raise Unsupported(f"Paddle's {name} has no compiled form")
        raise Unsupported(f"it calls {name}")

    def call_python(self, function: FunctionType, args: Any, kwargs: dict[str, Any]) -> Any:
        if function.__globals__.get("__name__") == "decorator":  # Paddle 2's no_grad is made so
            held = {
                n: c.cell_contents
                for n, c in zip(function.__code__.co_freevars, function.__closure__ or ())
            }
            return self.call(held["caller"], [held["func"], *held["extras"], *args], kwargs)
        if function.__globals__.get("__name__") in _NEVER_PURE:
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
        if issubclass(kind, paddle.nn.Layer):
            return OPERATIONS[type](self, kind, *args, **kwargs)
        ordinary = type(kind).__call__ is type.__call__ and kind.__new__ is object.__new__
        if not ordinary or hasattr(kind, "__del__"):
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
