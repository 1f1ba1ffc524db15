"""Tensors as nodes of a graph, and the contract of the ops that join them."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from parl_dqn.compiler.steps import Builder
from parl_dqn.compiler.views import Shape, View

Function = TypeVar("Function", bound=Callable[..., Any])

# Paddle's functions on nodes, by their names under `paddle`. The files in ops/ fill it.
FUNCTIONS: dict[str, Callable[..., Any]] = {}
_serials = itertools.count()


class Unsupported(Exception):
    """Compiled code might not do just what Paddle does. The message says why."""


class Invalid(Unsupported):
    """Paddle would refuse this too, and its own error is the one to show."""


def stands_for(*names: str) -> Callable[[Function], Function]:
    """Enters a function on nodes for those of Paddle's, and for the methods of the same names."""

    def enter(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return enter


@dataclass(frozen=True)
class Op:
    """A subclass's fields are its attributes. Equal ops on the same nodes are computed once."""

    def __call__(self, *args: "Node", dtype: str | None = None) -> "Node":
        return Node(self, args, self.shape(*args), dtype or args[0].dtype)

    def shape(self, *args: Any) -> Shape:
        return args[0].shape

    def learns(self, *args: Any) -> bool:
        """Whether a gradient flows back through the result."""
        return any(arg.learns for arg in args)

    def gradient(self, node: "Node", g: "Node") -> Sequence["Node | None"]:
        """The gradient by each argument, given `g` by the result. Broadcasting is undone later."""
        raise Unsupported(f"{type(self).__name__} has no gradient")

    def lower(self, to: Builder, node: "Node", *args: Any) -> View:
        """Adds the steps that compute `node` from its arguments' views."""
        raise NotImplementedError


def _operator(name: str, reflected: bool = False) -> Callable[[Any, Any], "Node"]:
    return lambda x, y: FUNCTIONS[name](y, x) if reflected else FUNCTIONS[name](x, y)


class Node:
    """A tensor that is not yet computed.

    Whatever its `dtype`, it is held as float32. "number" marks a Python float, which takes on the
    dtype of the tensor that it meets.
    """

    __slots__ = "args", "dtype", "learns", "op", "serial", "shape"

    def __init__(self, op: Op, args: Sequence["Node"], shape: Shape, dtype: str) -> None:
        if not all(size > 0 for size in shape):
            raise Invalid("a tensor is empty")
        self.op, self.args, self.shape, self.dtype = op, tuple(args), tuple(shape), dtype
        self.learns = dtype == "float32" and op.learns(*args)
        self.serial = next(_serials)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __bool__(self) -> bool:
        raise Unsupported("Python branches on a tensor's value")

    def __neg__(self) -> "Node":
        return self * -1

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__ = _operator("Tensor.__truediv__")
    __rtruediv__ = _operator("Tensor.__truediv__", True)
    __lt__, __gt__ = _operator("less_than"), _operator("greater_than")
    __le__, __ge__ = _operator("less_equal"), _operator("greater_equal")


def needed_for(roots: Iterable[Node]) -> list[Node]:
    """The roots and all that they depend on, arguments first."""
    found, waiting = set(), list(roots)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += node.args
    return sorted(found, key=lambda node: node.serial)
