"""What traced code holds in place of a tensor, and of what it reads from one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from parl_dqn.compiler.graph import Node, Unsupported


@dataclass(eq=False)
class Storage:
    """The memory that a tensor shares with its views."""

    writes: int = 0
    # If it is from outside: the one Traced through which it may be written, or else who holds it.
    owner: Any = None


@dataclass(eq=False)
class Traced:
    """A tensor. `source` is the real one, if it comes from outside."""

    node: Node
    source: Any = None
    used: bool = False
    storage: Storage = field(default_factory=Storage)
    writes: int = 0  # those of its storage that `node` has seen
    original: Callable[[], Any] | None = None  # gives the real one, if each run has another
    data_of: "Traced | None" = None  # the tensor whose `.data` it is, and to which a write goes

    def current(self) -> Node:
        if self.writes != self.storage.writes:
            raise Unsupported("it uses a view of a tensor that has been changed in place")
        return self.node


@dataclass(eq=False)
class Later:
    """A Python value that only a run gives, as `loss.item()` is. It may be kept, but not tested."""

    read: Callable[[], Any]
    is_number: bool = False


@dataclass(eq=False)
class Selection:
    """`values[mask]`. Its shape depends on the data, so it can only be summed or averaged."""

    values: Traced
    mask: Traced


class Size(int):
    """A tensor's `size`, which from Paddle 3.2 on may also be called."""

    shape: tuple[int, ...]
