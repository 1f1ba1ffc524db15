"""The ends of a graph: where values come from, where they go, and checks on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from parl_dqn.compiler.graph import Node, Op, Unsupported
from parl_dqn.compiler.steps import Builder, Check
from parl_dqn.compiler.views import Buffer, Shape, View

LARGEST = float(np.finfo(np.float32).max)
LARGEST_WHOLE = 2.0**24 - 1  # above it, float32 skips whole numbers


@dataclass(frozen=True)
class Input(Op):
    """An array that is copied in before each run."""

    slot: int

    def lower(self, to: Builder, node: Node, *args: View) -> View:
        dtype = "uint8" if node.dtype == "uint8" else "float32"
        return View.dense(Buffer(node.size, dtype=dtype, kept=True), node.shape)


@dataclass(frozen=True)
class Stored(Op):
    """A weight or an optimizer's state, used where it lies."""

    buffer: Buffer
    trainable: bool = False

    def learns(self, *args: Node) -> bool:
        return self.trainable

    def lower(self, to: Builder, node: Node, *args: View) -> View:
        return View.dense(self.buffer, node.shape)


@dataclass(frozen=True)
class Constant(Op):
    data: bytes
    dimensions: Shape

    def lower(self, to: Builder, node: Node, *args: View) -> View:
        return View.dense(Buffer(node.size, np.frombuffer(self.data, np.float32)), node.shape)


def constant(value: Any, dtype: str = "float32") -> Node:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise Unsupported(f"a {type(value).__name__} is used as a tensor")
    if dtype.startswith("int"):
        array = np.trunc(array.astype(np.float64))
        if not np.all(abs(array) <= LARGEST_WHOLE):
            raise Unsupported("a whole number is above 2**24")
    with np.errstate(over="ignore"):
        data = (array != 0 if dtype == "bool" else array).astype(np.float32).tobytes()
    return Node(Constant(data, array.shape), (), array.shape, dtype)


@dataclass(frozen=True)
class Output(Op):
    """A value that is read after a run."""

    dense: bool = True

    def lower(self, to: Builder, node: Node, *args: View) -> View:
        view = to.dense(args[0]) if self.dense else args[0]
        if view.buffer.data is not None or view.buffer.dtype != "float32":
            view = to.copy(view, to.new(view.shape))
        view.buffer.kept = True
        return view


@dataclass(frozen=True)
class Store(Op):
    """Gives `count` stored nodes of one shape new values, unless a check has failed.

    Its arguments are those nodes, their new values, and whatever else must be computed first.
    """

    count: int

    def pairs(self, node: Node) -> list[tuple[Node, Node]]:
        return list(zip(node.args[: self.count], node.args[self.count :]))


class Change(NamedTuple):
    """New values for nodes of one shape, to be written in one pass, after `first` is computed."""

    values: dict[Node, Node]
    first: Sequence[Node] = ()

    def store(self) -> Node:
        return Store(len(self.values))(*self.values, *self.values.values(), *self.first)


@dataclass(frozen=True)
class Within(Op):
    """Its argument. A value outside the limits fails the run, and Paddle then takes that call."""

    low: float = -LARGEST
    high: float = LARGEST

    def gradient(self, node: Node, g: Node) -> list[Node]:
        return [g]

    def lower(self, to: Builder, node: Node, *args: View) -> View:
        to.add(Check(args[0], self.low, self.high))
        return args[0]


@dataclass(frozen=True)
class After(Op):
    """Its first argument. The others are checks, which are made only if this one is used."""

    def lower(self, to: Builder, node: Node, *args: View) -> View:
        return args[0]


def exact(node: Node) -> Node:
    """Checks that whole numbers have stayed small enough for float32."""
    return Within(-LARGEST_WHOLE, LARGEST_WHOLE)(node) if node.dtype.startswith("int") else node
