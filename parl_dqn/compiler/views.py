"""Where a tensor lies: a buffer, an offset and a stride for each axis."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Shape = tuple[int, ...]


@dataclass(eq=False)
class Buffer:
    """Room for `size` numbers. With `data` it is that array; else an executor finds the room."""

    size: int
    data: np.ndarray | None = None
    dtype: str = "float32"  # or uint8, for an input
    kept: bool = False  # whether it is read or written from outside, and so never reused


class View(NamedTuple):
    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape

    @classmethod
    def dense(cls, buffer: Buffer, shape: Shape, order: Iterable[int] | None = None) -> "View":
        """`order` lists the axes from the slowest to the fastest."""
        strides, stride = [0] * len(shape), 1
        for axis in reversed(range(len(shape)) if order is None else list(order)):
            strides[axis], stride = stride, stride * shape[axis]
        return cls(buffer, 0, tuple(shape), tuple(strides))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def axes(self) -> list[tuple[int, int]]:
        return list(zip(self.shape, self.strides))

    def with_axes(self, axes: Sequence[tuple[int, int]], skip: int = 0) -> "View":
        shape, strides = tuple(size for size, _ in axes), tuple(stride for _, stride in axes)
        return View(self.buffer, self.offset + skip, shape, strides)

    def order(self) -> list[int]:
        """Its axes from the slowest to the fastest. Those with nowhere to go stay in place."""
        order = list(range(len(self.shape)))
        moving = [axis for axis in order if self.shape[axis] > 1 and self.strides[axis]]
        for place, axis in zip(moving, sorted(moving, key=lambda axis: -abs(self.strides[axis]))):
            order[place] = axis
        return order

    def transpose(self, order: Iterable[int]) -> "View":
        axes = self.axes()
        return self.with_axes([axes[axis] for axis in order])

    def broadcast(self, shape: Shape) -> "View":
        own = [(1, 0)] * (len(shape) - len(self.shape)) + self.axes()
        return self.with_axes([(size, s if n > 1 else 0) for size, (n, s) in zip(shape, own)])

    def part(self, axis: int, start: int, count: int, step: int = 1) -> "View":
        axes = self.axes()
        axes[axis] = count, step * self.strides[axis]
        return self.with_axes(axes, start * self.strides[axis])

    def reshape(self, shape: Shape) -> "View | None":
        """None where only a copy has that shape."""
        runs, axes, left, stride = merged(self.axes()), [], 1, 0
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, stride = runs.pop()
            if left % size:
                return None
            axes.append((size, stride))
            left, stride = left // size, stride * size
        return self.with_axes(axes[::-1])

    def is_dense(self) -> bool:
        return merged(self.axes()) in ([], [(self.size, 1)])

    def require_inside(self) -> None:
        reaches = [(size - 1) * stride for size, stride in self.axes()]
        first, last = (self.offset + sum(end(0, reach) for reach in reaches) for end in (min, max))
        if first < 0 or last >= self.buffer.size:
            raise ValueError("a view reaches outside its buffer")


def merged(axes: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The same walk through memory in as few (size, stride) axes as can be."""
    runs: list[tuple[int, int]] = []
    for size, stride in axes:
        if runs and runs[-1][1] == size * stride:
            runs[-1] = runs[-1][0] * size, stride
        elif size > 1:
            runs.append((size, stride))
    return runs


def merged_alike(views: Sequence[View]) -> list[View]:
    """Views of one shape, with the axes merged that all of them allow, and at least one left."""
    runs: list[tuple[int, list[int]]] = []
    for axis, size in enumerate(views[0].shape):
        strides = [view.strides[axis] for view in views]
        if runs and runs[-1][1] == [size * stride for stride in strides]:
            runs[-1] = runs[-1][0] * size, strides
        elif size > 1:
            runs.append((size, strides))
    runs = runs or [(1, [0] * len(views))]
    return [view.with_axes([(n, s[i]) for n, s in runs]) for i, view in enumerate(views)]


def offsets(axes: Iterable[tuple[int, int]]) -> np.ndarray:
    """The offset of each point of a grid of (size, stride) axes, the last axis fastest."""
    table = np.zeros(1, np.int64)
    for size, stride in merged(axes):
        table = np.add.outer(table, np.arange(size, dtype=np.int64) * stride).ravel()
    return table
