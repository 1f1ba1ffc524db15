"""Building plans. Every address and offset that compiled code will use is checked here."""

import math
from typing import Any, NamedTuple

import numpy as np

from parl_dqn.fused import threads
from parl_dqn.fused.plan_kernels import PAIR, PAIR_GRADIENT, PERTURB, PRODUCT, TASK_WIDTH, run_tasks
from parl_dqn.fused.product_kernels import ACCUMULATE, DENSE_ROWS, RELU
from parl_dqn.fused.vector_kernels import DEPTH, LANES, TILE_ROWS

# Work is counted in multiply-adds. Waking a thread costs about as much as a million.
_THREADED_FROM = 6_000_000
_WORK_PER_TASK = 1_500_000
_WORK_PER_ELEMENT = 24
_WORK_PER_PACKED = 16
_ROWS_PER_TASK = 64 * TILE_ROWS  # enough to repay the packing of the right matrix
_LEAST_TASKS = 4
CHUNK = 1 << 15  # elements in one element-wise task


def buffer(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line."""
    size = math.prod(shape)
    padded = np.zeros(size + LANES, np.float32)
    skip = -padded.ctypes.data % 64 // 4
    return padded[skip : skip + size].reshape(shape)


def offsets(*axes: tuple[int, int]) -> np.ndarray:
    """The offset of each point of a grid, last axis fastest. An axis is (size, stride)."""
    table = np.zeros(1, np.int64)
    for size, stride in axes:
        table = np.add.outer(table, np.arange(size, dtype=np.int64) * stride).ravel()
    return table


class Matrix(NamedTuple):
    """Element (i, j) is `data.flat[rows[i] + columns[j]]`."""

    data: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, data: np.ndarray, width: int) -> "Matrix":
        return cls(data, offsets((data.size // width, width)), offsets((width, 1)))

    @classmethod
    def filled(cls, value: float, height: int, width: int) -> "Matrix":
        return cls(np.full(1, value, np.float32), offsets((height, 0)), offsets((width, 0)))

    @property
    def T(self) -> "Matrix":
        return Matrix(self.data, self.columns, self.rows)

    def has_dense_rows(self) -> bool:
        return bool((np.diff(self.columns) == 1).all())


class Plan:
    """A list of steps, each cut into tasks that may run side by side.

    The cuts depend on shapes alone, so the number of threads never changes a result.
    """

    def __init__(self) -> None:
        self._tasks: list[list[int]] = []
        self._kept: list[np.ndarray] = []  # owners of the addresses in the tasks
        self._work = 0
        self._table = 0  # the address of the tasks, from the first run on

    def product(
        self,
        a: Matrix,
        b: Matrix,
        c: Matrix,
        *,
        bias: np.ndarray | None = None,
        relu: bool = False,
        accumulate: bool = False,
        overlap_rows: int = 0,
        wait: bool = True,
    ) -> None:
        """c = a @ b + bias, or c += a @ b.

        overlap_rows: elements of `c` may coincide, within each run of that many rows.
        wait: whether this step needs the one before it.
        """
        height, inner, width = len(a.rows), len(a.columns), len(b.columns)
        if (len(b.rows), len(c.rows), len(c.columns)) != (inner, height, width) or (
            bias is not None and bias.size != width
        ):
            raise ValueError("the matrices of a product do not fit each other")
        if bias is None and not overlap_rows and _cost(a.T, c.T) < _cost(b, c) and height > 1:
            a, b, c, height, width = b.T, a.T, c.T, width, height
        (a_at, a_rows, a_columns), (b_at, b_rows, b_columns), (c_at, c_rows, c_columns) = (
            self._matrix(matrix) for matrix in (a, b, c)
        )
        bias_at = 0 if bias is None else self._address(bias)
        dense = b.has_dense_rows() and c.has_dense_rows()
        flags = ACCUMULATE * accumulate | RELU * relu | DENSE_ROWS * (dense and height == 1)
        work = (height + _WORK_PER_PACKED * (height > 1)) * inner * width
        row_step, column_step = _cuts(height, width, work, overlap_rows)
        needed = self._needed(wait)
        for i in range(0, height, row_step):
            for j in range(0, width, column_step):
                self._tasks.append([
                    PRODUCT, needed,
                    a_at, a_rows + 8 * i, a_columns,
                    b_at, b_rows, b_columns + 8 * j,
                    c_at, c_rows + 8 * i, c_columns + 8 * j,
                    min(row_step, height - i), inner, min(column_step, width - j),
                    bias_at and bias_at + 4 * j, flags,
                ])  # fmt: skip
        self._work += work

    def elementwise(
        self,
        operation: int,
        *arrays: np.ndarray,
        shared: tuple[np.ndarray, ...] = (),
        wait: bool = True,
    ) -> None:
        """An operation on arrays of one size. Each task also gets the `shared` arrays, whole."""
        size = arrays[0].size
        if any(array.size != size for array in arrays):
            raise ValueError("the arrays of an element-wise step differ in size")
        starts = [(self._address(array, array.dtype), array.itemsize) for array in arrays]
        extras = [self._address(array) for array in shared]
        needed = self._needed(wait)
        for i in range(0, size, CHUNK):
            fields = [start + itemsize * i for start, itemsize in starts] + extras
            self._add(operation, needed, min(CHUNK, size - i), *fields)
        self._work += _WORK_PER_ELEMENT * size

    def perturb(
        self,
        out: np.ndarray,
        base: np.ndarray | None,
        scale: np.ndarray,
        by_row: np.ndarray,
        by_column: np.ndarray,
    ) -> None:
        """out = base + scale * outer(by_row, by_column)."""
        height, width = by_row.size, by_column.size
        if any(array is not None and array.size != height * width for array in (out, base, scale)):
            raise ValueError("the noise does not fit its weights")
        starts = [0 if array is None else self._address(array) for array in (out, base, scale)]
        rows_at, columns_at = self._address(by_row), self._address(by_column)
        needed, step = self._needed(True), max(1, CHUNK // width)
        for i in range(0, height, step):
            fields = [start and start + 4 * i * width for start in starts]
            rows = min(step, height - i)
            self._add(PERTURB, needed, rows, width, *fields, rows_at + 4 * i, columns_at)
        self._work += _WORK_PER_ELEMENT * out.size

    def pair(
        self, pairs: np.ndarray, left: np.ndarray, right: np.ndarray, *gradients: np.ndarray
    ) -> None:
        """pairs[i, k, :] = left[i, :] * right[k, :].

        With `gradients`, by left and by right, it fills those in from the gradient in `pairs`.
        """
        if (
            left.shape[1:] != right.shape[1:]
            or pairs.size != len(left) * right.size
            or [array.shape for array in gradients] not in ([], [left.shape, right.shape])
        ):
            raise ValueError("the arrays of a pairing do not fit each other")
        addresses = map(self._address, (pairs, left, right, *gradients))
        operation = PAIR_GRADIENT if gradients else PAIR
        self._add(operation, self._needed(True), len(left), *right.shape, *addresses)
        self._work += pairs.size

    def run(self) -> None:
        if not self._table:
            self._table = self._address(np.array(self._tasks, np.int64), np.int64)
        if self._work < _THREADED_FROM or threads.num_threads() == 1:
            run_tasks(self._table, len(self._tasks), 0)
            return
        # Fresh counters: a helper that wakes late then finds nothing left, and touches nothing.
        counters = np.zeros(2, np.int64)
        try:
            for _ in range(threads.num_threads() - 1):
                threads.pool().submit(self._take_part, counters)
        finally:  # even after Ctrl-C, no helper may be left writing on its own
            self._take_part(counters)

    def _take_part(self, counters: np.ndarray) -> None:
        run_tasks(self._table, len(self._tasks), counters.ctypes.data)

    def _add(self, *task: int) -> None:
        self._tasks.append([*task, *[0] * (TASK_WIDTH - len(task))])

    def _needed(self, wait: bool) -> int:
        return len(self._tasks) if wait or not self._tasks else self._tasks[-1][1]

    def _matrix(self, matrix: Matrix) -> tuple[int, int, int]:
        data, rows, columns = matrix
        if min(rows.min(), columns.min()) < 0 or rows.max() + columns.max() >= data.size:
            raise ValueError("a matrix reaches outside its array")
        # A tile always reads six rows; past the end it repeats the last and drops the results.
        padded = np.concatenate([rows, np.full(TILE_ROWS - 1, rows[-1])])
        return (
            self._address(data),
            self._address(padded, np.int64),
            self._address(columns, np.int64),
        )

    def _address(self, array: np.ndarray, dtype: Any = np.float32) -> int:
        if array.dtype != dtype or not array.flags.c_contiguous:
            raise ValueError(f"a plan needs contiguous {np.dtype(dtype)} arrays")
        self._kept.append(array)
        return array.ctypes.data


def _cost(b: Matrix, c: Matrix) -> float:
    """About how many cycles `c = a @ b` takes, to choose between it and its transpose."""
    inner, height, width = len(b.rows), len(c.rows), len(c.columns)
    tiles = _round_up(height, TILE_ROWS) * _round_up(width, LANES) * inner / LANES
    whole = width >= LANES
    packed_singly = 0 if whole and b.has_dense_rows() else inner * width
    stored_singly = 0 if whole and c.has_dense_rows() else height * width * math.ceil(inner / DEPTH)
    return tiles + 2 * (packed_singly + 1.5 * stored_singly)


def _cuts(height: int, width: int, work: int, overlap_rows: int) -> tuple[int, int]:
    """The rows and the columns of one task."""
    pieces = max(1, work // _WORK_PER_TASK)
    if overlap_rows:
        rows = max(height // pieces, _ROWS_PER_TASK // 2)
        return _round_up(rows, overlap_rows), width
    row_pieces = max(1, min(pieces, height // _ROWS_PER_TASK))
    if row_pieces * math.ceil(width / LANES) < min(pieces, _LEAST_TASKS):  # a deep, narrow product
        row_pieces = math.ceil(min(pieces, _LEAST_TASKS) / math.ceil(width / LANES))
    rows = _round_up(math.ceil(height / row_pieces), TILE_ROWS)
    columns = _round_up(math.ceil(width / max(1, pieces // row_pieces)), LANES)
    return rows, columns


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
