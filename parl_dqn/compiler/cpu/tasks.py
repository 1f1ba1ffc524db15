"""Cutting steps into tasks. The cuts depend on shapes alone, so threads never change a result."""

import math
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from parl_dqn.compiler.cpu import (
    map_kernels,
    product_kernels,
    reduce_kernels,
    tile_kernels,
    winograd_kernels,
)
from parl_dqn.compiler.cpu.formula_kernels import LINE_WIDTH, OPCODES, UNIT
from parl_dqn.compiler.cpu.map_loops import loop_of
from parl_dqn.compiler.cpu.memory import Memory
from parl_dqn.compiler.cpu.task_kernels import (
    ACROSS,
    ALONG,
    CHECK,
    INDEXED,
    LOOP,
    MAP,
    PRODUCT,
    TILES,
)
from parl_dqn.compiler.cpu.tile_kernels import BLOCK_ROWS, TILE_COLUMNS, TILE_ROWS
from parl_dqn.compiler.splitting import split_product, split_reduce
from parl_dqn.compiler.steps import (
    LANES,
    TILE,
    Builder,
    Check,
    Gather,
    Map,
    Product,
    Reduce,
    Scatter,
    Step,
    Tiles,
    touched,
)
from parl_dqn.compiler.views import View, merged, merged_alike, offsets

Tasks = Iterator[list[int]]

# Work is counted in multiply-adds.
_WORK_PER_TASK = 3_000_000
_WORK_PER_ELEMENT = 24
_WORK_PER_PACKED = 16
_ELEMENTS_PER_TASK = 1 << 15
_ROWS_PER_TASK = 384  # enough to repay the packing of the right matrix
_SMALL_RESULT = 1 << 16
_BLOCK = 512
_OWN_LOOP_FROM = 200_000  # element-wise operations in a run
_IN_CACHE = 1 << 18  # floats in a level-2 cache
_STRIP = 1 << 13

_TILES_AT_ONCE = 16, 24  # forward, and backward


def work_of(step: Step) -> int:
    if isinstance(step, Product):
        batches, height, inner, width = step.sizes()
        return batches * (height + _WORK_PER_PACKED * (height > 1)) * inner * max(width, LANES)
    if isinstance(step, Tiles):
        return step.y.size * step.x.shape[-1] * TILE * TILE // (TILE + 1 - step.kernel) ** 2
    if isinstance(step, Map) and step.sums:  # its terms never reach memory
        return _WORK_PER_ELEMENT * step.outputs[0].size // 3
    return _WORK_PER_ELEMENT * touched(step)[0][0].size


def with_long_sums_split(steps: Sequence[Step]) -> list[Step]:
    """A step with a small result has too few rows to share out, so its sums are cut."""
    to = Builder()
    for step in steps:
        if isinstance(step, Product) and step.c.size <= _SMALL_RESULT and step.sizes()[2] > 1024:
            pieces = min(work_of(step) // _WORK_PER_TASK, step.sizes()[2] // 192)
            split_product(to, step, pieces)
        elif isinstance(step, Reduce) and step.out.size <= 64:
            split_reduce(to, step, step.x.size // _ELEMENTS_PER_TASK)
        else:
            to.add(step)
    return to.steps


def with_own_loops(steps: Sequence[Step]) -> set[Any]:
    """The forms of those Maps that, with all their repeats, are worth compiling."""
    work: Counter[Any] = Counter()
    for step in steps:
        if isinstance(step, Map) and (form := _loop_form(step)):
            work[form] += step.outputs[0].size * len(step.code) + _OWN_LOOP_FROM * step.sums
    return {form for form, operations in work.items() if operations >= _OWN_LOOP_FROM}


def tasks_of(step: Step, memory: Memory, own_loops: Container[Any]) -> Tasks:
    """Each is its kind, and the fields that its kernel unpacks."""
    if isinstance(step, Product):
        return _product(step, memory)
    if isinstance(step, Tiles):
        return _tiles(step, memory)
    if isinstance(step, Map):
        form = _loop_form(step)
        return _own_loop(step, form, memory) if form in own_loops else _map(step, memory)
    if isinstance(step, Reduce):
        return _reduce(step, memory)
    return _check(step, memory) if isinstance(step, Check) else _indexed(step, memory)


def _product(step: Product, memory: Memory) -> Tasks:
    batches, height, inner, width = step.sizes()
    views = step.a, step.b, step.c
    axes = [views[i // 2].axes()[group] for i, group in enumerate(step.groups())]
    b_dense, c_dense = (merged(axes[i]) in ([], [(width, 1)]) for i in (3, 5))
    if not (c_dense or step.overlaps) or (step.bias is not None and step.bias.size != width):
        raise ValueError("the result or the bias of a product does not fit it")
    a_rows, a_columns, b_rows, b_columns, c_rows, c_columns = map(memory.table, axes)
    flags = product_kernels.RELU * step.relu
    flags |= product_kernels.ONE_ROW * (height == 1 and b_dense and not step.overlaps)
    whole_b = merged(axes[2] + axes[3]) == [(inner * width, 1)]
    flags |= product_kernels.PACKED * (whole_b and width in (LANES, TILE_COLUMNS))
    rows_run, inner_run = (_run_length(axes[i]) for i in (0, 1))
    form = tile_kernels.ROWS_ADJACENT if rows_run % TILE_ROWS == 0 else tile_kernels.ANYHOW
    form = tile_kernels.IN_RUNS if inner_run % tile_kernels.RUN == 0 else form
    sample_rows = height // step.c.shape[0] if step.overlaps else 0
    row_step, column_step = _cuts(height, inner, width, work_of(step) // batches, sample_rows)
    # Adjacent rows fill only half of each line that they bring into the cache.
    most = product_kernels.DEPTH // (2 if form == tile_kernels.ROWS_ADJACENT else 1)
    depth = _round_up(math.ceil(inner / math.ceil(inner / most)), LANES)
    bias = 0 if step.bias is None else memory.address(step.bias)
    starts = [memory.address(view) + 4 * offsets(view.axes()[: step.batch_axes]) for view in views]
    for a, b, c in zip(*starts):
        for i in range(0, height, row_step):
            rows = min(row_step, height - i)
            zeroed = sample_rows and rows // sample_rows * (step.c.buffer.size // step.c.shape[0])
            for j in range(0, width, column_step):
                columns = min(column_step, width - j)
                cold = 0, 0  # a large matrix that this task has a part of, and reads by strips
                if inner * columns > 4 * _STRIP and merged(axes[3] + axes[2]) == [
                    (inner * width, 1)
                ]:
                    cold = b + 4 * inner * j, b + 4 * inner * (j + columns)
                elif (
                    whole_b
                    and columns == width > TILE_COLUMNS
                    and batches > 1
                    and inner * width > 4 * _STRIP
                ):
                    cold = b, b + 4 * inner * width
                elif (
                    step.c.size > _IN_CACHE
                    and step.c.is_dense()
                    and columns == width > 2 * TILE_COLUMNS
                ):
                    cold = c + 4 * i * width, c + 4 * (i + rows) * width
                yield [
                    PRODUCT,
                    a, a_rows + 8 * i, a_columns,
                    b, b_rows, b_columns + 8 * j,
                    c, c_rows + 8 * i, c_columns + 8 * j,
                    rows, inner, columns,
                    bias and bias + 4 * j, flags, zeroed, depth, form, *cold,
                ]  # fmt: skip


def _run_length(axes: list[tuple[int, int]]) -> int:
    """How many elements in a row are adjacent."""
    size, stride = [(1, 1), *merged(axes)][-1]
    return size if stride == 1 else 1


def _cuts(height: int, inner: int, width: int, work: int, sample_rows: int) -> tuple[int, int]:
    """The rows and the columns of one task."""
    pieces = max(1, work // _WORK_PER_TASK)
    if sample_rows:  # no two tasks may add to one sample
        return _round_up(max(height // pieces, _ROWS_PER_TASK // 2), sample_rows), width
    if height * width > _IN_CACHE and inner * width <= 4 * _STRIP and width > 2 * TILE_COLUMNS:
        return _round_up(_IN_CACHE // 8 // width + 1, TILE_ROWS), width  # writing c is the work
    row_pieces = max(1, min(pieces, height // _ROWS_PER_TASK))
    rows = _round_up(math.ceil(height / row_pieces), TILE_ROWS)
    return rows, _round_up(math.ceil(width / max(1, pieces // row_pieces)), TILE_COLUMNS)


def _tiles(step: Tiles, memory: Memory) -> Tasks:
    (samples, *sides, count), channels = step.y.shape, step.x.shape[-1]
    size = TILE + 1 - step.kernel
    down, across = (math.ceil(side / size) for side in sides)
    span = TILE_COLUMNS if count % TILE_COLUMNS == 0 else LANES
    room = (winograd_kernels.SCRATCH_FLOATS // TILE**2 - 2 * LANES) // (channels + span)
    at_once = min(room, _TILES_AT_ONCE[step.backward]) // BLOCK_ROWS * BLOCK_ROWS
    bias = 0 if step.bias is None else memory.address(step.bias)
    fields = [step.backward, size, *step.corner, at_once, channels, count, span, bias, step.relu]
    fields += down, across
    for image in (step.x, step.y):
        fields += memory.address(image), *image.shape[1:3], *(4 * s for s in image.strides[:3])
    shared, tiles = memory.keep(np.array(fields, np.int64)), samples * down * across
    pieces = step.filters.shape[0] if step.backward else work_of(step) // _WORK_PER_TASK + 1
    ends = np.linspace(0, math.ceil(tiles / at_once), pieces + 1).astype(int) * at_once
    for piece, (start, stop) in enumerate(pairwise(ends.clip(max=tiles).tolist())):
        skip = 4 * piece * step.filters.strides[0] * step.backward
        yield [TILES, start, stop, memory.address(step.filters) + skip, shared]


def _in_rows(step: Map) -> list[View]:
    first = step.outputs[0]
    order = range(len(first.shape)) if step.sums else first.order()
    return merged_alike([view.transpose(order) for view in (*step.inputs, *step.outputs)])


def _loop_form(step: Map) -> Any:
    """The arguments of `loop_of`, or None if it takes no such step."""
    views = _in_rows(step)
    strides = tuple(view.strides[-1] for view in views)
    fits = set(strides) <= {0, 1} and all(view.buffer.dtype == "float32" for view in views)
    if fits and views[0].shape[-1] >= LANES:
        return step.code, step.results, step.sums, strides
    if step.sums:
        raise ValueError("a step that takes sums needs a loop of its own")
    return None


def _own_loop(step: Map, form: Any, memory: Memory) -> Tasks:
    views, first = _in_rows(step), step.outputs[0]
    table = np.array([(memory.address(x), memory.table(x.axes()[:-1])) for x in views], np.int64)
    fields = [LOOP, loop_of(*form)[1], memory.status * step.cautious, memory.keep(table)]
    rows, width = first.size // views[0].shape[-1], views[0].shape[-1]
    row_step, column_step = _ELEMENTS_PER_TASK // width or 1, _ELEMENTS_PER_TASK
    if step.sums:  # no two tasks may add to one result
        row_step, column_step = _round_up(row_step, max(rows // first.shape[0], 1)), width
    for i in range(0, rows, row_step):
        for j in range(0, width, column_step):
            yield [*fields, i, min(rows, i + row_step), j, min(width, j + column_step)]


def _map(step: Map, memory: Memory) -> Tasks:
    views, size = _in_rows(step), step.outputs[0].size
    operands = []
    for index, view in enumerate(views):
        kind, rows, stride = map_kernels.STRIDED, view.axes()[:-1], view.strides[-1]
        if view.buffer.dtype == "uint8":
            kind = map_kernels.OCTETS
        elif index < len(step.inputs) and not any(view.strides):
            kind, rows = map_kernels.SCALAR, []
        elif view.is_dense():
            kind, rows, stride = map_kernels.DENSE, [], 1
        operands.append([kind, memory.address(view), memory.table(rows), stride])
    code, slots = _assembled(step)
    room = map_kernels.SCRATCH_FLOATS // slots // LANES * LANES - LANES
    if slots > map_kernels.MOST_SLOTS:
        raise ValueError("an element-wise step has too many values")
    fields = [
        min(_BLOCK, room // UNIT * UNIT, _round_up(size, UNIT)), views[0].shape[-1],
        memory.status * step.cautious,
        memory.keep(np.array(operands, np.int64)), len(step.inputs), len(step.outputs), slots,
        memory.keep(np.array(code, np.int64)), len(code),
    ]  # fmt: skip
    for start in range(0, size, _ELEMENTS_PER_TASK):
        yield [MAP, start, min(size, start + _ELEMENTS_PER_TASK), *fields]


def _assembled(step: Map) -> tuple[list[list[int]], int]:
    """The lines with a slot for each value, and the number of slots."""
    inputs, fixed = len(step.inputs), len(step.inputs) + len(step.outputs)
    last_use = {value: line for line, (_, values) in enumerate(step.code) for value in values}
    slot_of, count = list(range(inputs)), fixed
    free: list[int] = []
    code = []
    for line, (name, values) in enumerate(step.code):
        done = {v for v in values if last_use[v] == line and v not in step.results}
        free += [slot_of[value] for value in sorted(done) if slot_of[value] >= fixed]
        out = step.results.index(inputs + line) if inputs + line in step.results else None
        # A result goes straight to its place, unless the old values there are still to be read.
        if out is not None and not any(
            view.buffer is step.outputs[out].buffer
            and (last_use.get(i, 0) > line or i in step.results)
            for i, view in enumerate(step.inputs)
        ):
            slot_of.append(inputs + out)
        else:
            slot_of.append(free.pop() if free else count)
            count = max(count, slot_of[-1] + 1)
        code.append([OPCODES[name], slot_of[-1], *(slot_of[value] for value in values)])
    for slot, value in enumerate(step.results, inputs):
        if slot_of[value] != slot:
            code.append([OPCODES["copy"], slot, slot_of[value]])
    return [line + [0] * (LINE_WIDTH - len(line)) for line in code], count


def _reduce(step: Reduce, memory: Memory) -> Tasks:
    kept = len(step.out.shape)
    x, out = merged_alike([step.x.with_axes(step.x.axes()[:kept]), step.out])
    terms, axes = merged(step.x.axes()[kept:]), len(x.shape)
    if x.strides[-1] == out.strides[-1] == 1:
        kind, width, axes = ACROSS, x.shape[-1], axes - 1
    elif terms and terms[-1][1] == 1 and step.kind != "argmax":
        kind, width = ALONG, terms.pop()[0]
    else:
        kind, width = ACROSS, 1
    x_rows, out_rows = memory.table(x.axes()[:axes]), memory.table(out.axes()[:axes])
    rows, count = math.prod(x.shape[:axes]), math.prod(size for size, _ in terms)
    row_step = max(1, _ELEMENTS_PER_TASK // (width * count))
    column_step = width if kind == ALONG else _round_up(_ELEMENTS_PER_TASK // count + 1, LANES)
    for i in range(0, rows, row_step):
        for j in range(0, width, column_step):
            yield [
                kind, getattr(reduce_kernels, step.kind.upper()),
                memory.address(x) + 4 * j, x_rows + 8 * i,
                memory.address(out) + 4 * j, out_rows + 8 * i,
                min(row_step, rows - i), min(column_step, width - j), memory.table(terms), count,
            ]  # fmt: skip


def _indexed(step: Gather | Scatter, memory: Memory) -> Tasks:
    scatters = isinstance(step, Scatter)
    values, index, choices = step if scatters else step[::-1]
    places, count = choices.axes()[len(values.shape) :], choices.size // values.size
    views: list[View] = [choices.with_axes(choices.axes()[: len(values.shape)]), index, values]
    # Two tasks may scatter only where their first axes keep them apart.
    apart = not scatters or (len(values.shape) > 1 and choices.strides[0] > 0)
    views = merged_alike(views)
    rows, width = values.size // views[0].shape[-1], views[0].shape[-1]
    sample_rows = max(1, rows // values.shape[0])
    apart &= not scatters or rows % values.shape[0] == 0
    row_step = _round_up(_ELEMENTS_PER_TASK // 4 // width + 1, sample_rows) if apart else rows
    for i in range(0, rows, row_step):
        task = [INDEXED, scatters, min(row_step, rows - i), width, memory.table(places), count]
        task.append(memory.status)
        for view in views:
            task += memory.address(view), memory.table(view.axes()[:-1]) + 8 * i, view.strides[-1]
        yield task


def _check(step: Check, memory: Memory) -> Tasks:
    (x,) = merged_alike([step.x])
    rows, limits = memory.table(x.axes()[:-1]), memory.keep(np.array(step[1:], np.float32))
    width, stride = x.axes()[-1]
    yield [CHECK, memory.address(x), rows, x.size // width, width, stride, limits, memory.status]


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
