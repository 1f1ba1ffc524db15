"""What a trace read from outside itself, and the quick check that all of it still holds."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
import paddle

from parl_dqn._paddle.private import counter_of_changes
from parl_dqn.compiler.frontend.guard_kernels import (
    ATTRIBUTE,
    CODE,
    ENTRY,
    IN_CLASS,
    LENGTH,
    NUMBER,
    PLAIN,
    RESULT,
    TYPE,
    reads_hold,
)

MISSING: Any = type("Missing", (), {"__repr__": lambda _: "missing"})()
NUMBERS = int, float, np.float32, np.float64, np.int32, np.int64
Site = tuple[int, Any]  # the id of an object, and a name or a key in it


@dataclass(eq=False)
class Live:
    """A number or a NumPy array. `read` gives it afresh for each run; without one, it is fixed."""

    value: Any
    read: Callable[[], Any] | None = None


def form_of(value: Any) -> tuple[Any, ...]:
    return type(value), getattr(value, "shape", None), getattr(value, "dtype", None)


def _layout(tensor: paddle.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.dtype, tensor.is_contiguous()


def in_class(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


def _now(kind: int, owner: Any, key: Any) -> Any:
    if kind == IN_CLASS:
        return in_class(owner, key)
    if kind == ATTRIBUTE:
        return getattr(owner, key, MISSING)
    return dict.get(owner, key, MISSING) if kind == ENTRY else owner[key]


def _item(read: Callable[[], Any], index: int) -> Any:
    return read()[index]


def _is_replaceable(value: Any) -> bool:
    parts = value if type(value) is tuple and value else [value]
    return all(isinstance(part, paddle.Tensor) and part.stop_gradient for part in parts)


def _is_plain(owner: Any, key: str) -> bool:
    """Whether it is found without a layer's `__getattr__`, which slows every attribute down."""
    usual = in_class(type(owner), "__getattribute__") is object.__getattribute__
    return usual and isinstance(owner, paddle.nn.Layer) and key in vars(owner)


def _row(kind: int, owner: Any, key: Any, value: Any) -> tuple[int, ...]:
    if kind == ATTRIBUTE and key == "__class__" and value is type(owner):  # these three are quicker
        kind = TYPE
    elif kind == ATTRIBUTE and key == "__code__" and type(owner) is FunctionType:
        kind = CODE
    elif kind == ATTRIBUTE and _is_plain(owner, key):
        kind = PLAIN
    expected = value if kind == LENGTH else 0 if value is MISSING else id(value)
    return kind, id(owner), id(key), expected


class Guards:
    """`volatile` names the sites that were seen to change. Numbers there are read for each run."""

    def __init__(self, volatile: set[Site]) -> None:
        self.volatile = volatile
        self._reads: dict[tuple[int, Site], tuple[int, Any, Any, Any]] = {}
        self._table: np.ndarray | None = None
        self._keys: dict[int, tuple[Callable[[], Any], Any]] = {}
        self.conditions: list[tuple[Callable[[], Any], Any]] = []  # those that need Python
        self._lives: dict[tuple[int, Site], Live] = {}
        self._addresses: list[tuple[Callable[[], int], int]] = []
        self._layouts: list[tuple[Callable[[], int], paddle.Tensor, tuple[Any, ...]]] = []

    def add(self, kind: int, owner: Any, key: Any, value: Any) -> None:
        """That attribute, entry or item must stay the same object."""
        self._reads.setdefault((kind, (id(owner), key)), (kind, owner, key, value))
        self._table = None

    def read(self, kind: int, owner: Any, key: Any, guarded: bool = True) -> Any:
        """The value, guarded; or as a Live, where it may change without a new trace."""
        now = partial(_now, kind, owner, key)
        value, changes = now(), (id(owner), key) in self.volatile
        if not guarded:
            return value
        if type(value) is np.ndarray or (changes and type(value) in NUMBERS):
            if (entry := (kind, (id(owner), key))) not in self._lives:
                self.require(lambda: form_of(now()))
                self._lives[entry] = Live(value, now)
            return self._lives[entry]
        if changes and _is_replaceable(value) and type(value) is tuple:  # as an LSTM's state is
            self.require(lambda: (type(now()), len(now())))
            return tuple(LiveTensor(x, partial(_item, now, i)) for i, x in enumerate(value))
        if changes and _is_replaceable(value):
            return LiveTensor(value, now)
        self.add(kind, owner, key, value)
        return value

    def length(self, sized: Any) -> Any:
        if (id(sized), len) in self.volatile:
            return Live(len(sized), lambda: len(sized))
        self.add(LENGTH, sized, len, len(sized))
        return len(sized)

    def keys(self, table: Any) -> list[Any]:
        if not table:  # as most of a layer's tables are, and a length is quicker to check
            self.add(LENGTH, table, len, 0)
        elif id(table) not in self._keys:
            self._keys[id(table)], self._table = (partial(list, table), list(table)), None
            if type(table) is OrderedDict and all(
                isinstance(x, paddle.nn.Layer) for x in table.values()
            ):
                self._keys[id(table)] = partial(table.__eq__, table.copy()), True  # it is quicker
        return list(table)

    def require(self, condition: Callable[[], Any]) -> Any:
        """Its value, which it must keep."""
        self.conditions.append((condition, value := condition()))
        return value

    def memory(self, tensor: paddle.Tensor, shaped: bool = True) -> None:
        """It must stay where it is. `shaped`: nor may it be transposed or reshaped in place."""
        self._addresses.append((tensor.data_ptr, tensor.data_ptr()))
        if shaped:
            self._layouts.append((counter_of_changes(tensor), tensor, _layout(tensor)))
        self._table = None

    def table(self) -> np.ndarray:
        """For `reads_hold`. Once the trace is finished, it is only ever changed in place."""
        if self._table is None:
            rows = [_row(*read) for read in self._reads.values()]
            rows += [(RESULT, id(read), id(keys), 1) for read, keys in self._keys.values()]
            rows += [(NUMBER, id(read), 0, address) for read, address in self._addresses]
            rows += [(NUMBER, id(count), 0, -2) for count, *_ in self._layouts]  # not yet seen
            self._table = np.array(rows, np.int64).reshape(-1, 4)
        return self._table

    def hold(self) -> bool:
        table = self.table() if self._table is None else self._table
        try:
            if not (reads_hold(table) or (self._keep_layouts() and reads_hold(table))):
                return False
            for condition, value in self.conditions:
                if condition() != value:
                    return False
        except Exception:  # the code would raise too, and Paddle will let it
            return False
        return True

    def _keep_layouts(self) -> bool:
        """Whether they are as they were. If so, the table takes the new counts of changes."""
        rows = self.table()[len(self.table()) - len(self._layouts) :]
        for row, (count, tensor, layout) in zip(rows, self._layouts):
            if row[3] != (changes := count()):
                if _layout(tensor) != layout:
                    return False
                row[3] = changes
        return True

    def _unmoved(self) -> bool:
        return all(read() == address for read, address in self._addresses) and self._keep_layouts()

    def note_changes(self) -> bool:
        """Marks what has changed as volatile. Says whether a new trace would read that afresh."""
        before = len(self.volatile)
        self.volatile.update(self._changed())
        return len(self.volatile) > before or not self._unmoved()

    def _changed(self) -> Iterable[Site]:
        for row, (entry, (kind, owner, key, old)) in enumerate(self._reads.items()):
            try:
                new = len(owner) if kind == LENGTH else _now(kind, owner, key)
            except Exception:
                continue
            if type(new) is type(old) and type(old) in (*NUMBERS, str) and new == old:
                self._reads[entry] = kind, owner, key, new  # as after a load
                self.table()[row] = _row(kind, owner, key, new)
            elif new is not old and (type(old) in NUMBERS or _is_replaceable(old)):
                yield from [entry[1]] * (kind != LENGTH or not isinstance(owner, dict))


class LiveTensor(Live):
    """A tensor without gradients that is replaced now and then, as a noisy layer's noise is."""
