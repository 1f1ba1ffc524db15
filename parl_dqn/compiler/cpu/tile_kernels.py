"""The innermost loops of a product, in LLVM, with a tile that fills this CPU's registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from parl_dqn.compiler.cpu.machine_kernels import FEATURES, FLOAT, INT, pointer, primitive
from parl_dqn.compiler.cpu.vector_kernels import (
    LANES,
    VECTOR,
    WHOLE_VECTOR,
    ZEROS,
    add_product,
    broadcast,
    read,
    write,
)

# With AVX-512, 8 x 32 sums are 16 of 32 registers. With AVX2, 6 x 16 are 12 of 16.
TILE_ROWS, TILE_VECTORS = (8, 2) if "+avx512f" in FEATURES else (6, 1)
TILE_COLUMNS = TILE_VECTORS * LANES


# How the left matrix lies: in any way, with its inner terms in runs, or with adjacent rows.
ANYHOW, IN_RUNS, ROWS_ADJACENT = range(3)
RUN = 8
# An AVX-512 multiply-add can broadcast from memory by itself, which saves an instruction and, for
# a second vector, costs a load. So many rows do that.
_ROWS_LOADED_TWICE = 4


class _Tile:
    """The code for sums[i, :] = sum over k of a[rows[i] + columns[k]] * panel[k, :]."""

    def __init__(self, builder: Any, vectors: int) -> None:
        self.builder, self.vectors = builder, vectors
        self.sums = [
            [cgutils.alloca_once_value(builder, ZEROS) for _ in range(vectors)]
            for _ in range(TILE_ROWS)
        ]

    def at(self, table: Any, index: Any) -> Any:
        return self.builder.load(self.builder.gep(table, [index]))

    def multiply(self, form: int, depth: Any, a: Any, rows: Any, columns: Any, panel: Any) -> None:
        build, run = self.builder, RUN if form == IN_RUNS else 1
        count = 1 if form == ROWS_ADJACENT else TILE_ROWS
        starts = [build.gep(a, [self.at(rows, INT(i))]) for i in range(count)]
        # Moved along and not indexed, since an index makes a broadcast an instruction of its own.
        first = self.at(columns, INT(0))
        moving = [cgutils.alloca_once_value(build, build.gep(s, [first])) for s in starts]
        with cgutils.for_range_slice(build, INT(0), depth, INT(run)) as (k, _):
            column = self.at(columns, k)
            places = [build.load(place) for place in moving]
            if form == ANYHOW:
                places = [build.gep(start, [column]) for start in starts]
            elif form == ROWS_ADJACENT:
                places = [build.gep(places[0], [INT(i)]) for i in range(TILE_ROWS)]
            for step in range(run):
                line = build.gep(panel, [build.mul(build.add(k, INT(step)), INT(self.vectors))])
                self._add_term([build.gep(p, [INT(step)]) for p in places], line, form != ANYHOW)
            onward = build.sub(self.at(columns, build.add(k, INT(run))), column)
            for place in moving:
                build.store(build.gep(build.load(place), [onward]), place)

    def _add_term(self, lefts: list[Any], line: Any, folds: bool) -> None:
        build = self.builder
        rights = [build.load(build.gep(line, [INT(v)]), align=4) for v in range(self.vectors)]
        for i, (left, row) in enumerate(zip(lefts, self.sums)):
            for v, (right, total) in enumerate(zip(rights, row)):
                if v and folds and i < _ROWS_LOADED_TWICE:  # an empty fence stops their merging
                    build.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], True)
                terms = broadcast(build, build.load(left)), right, build.load(total)
                build.store(add_product(build, *terms), total)

    def finish(self, start: Any, floor: Any, c: Any, rows: Any, columns: Any) -> None:
        """Adds the sums to the vectors at `start`, or with none, to what `c` holds."""
        build = self.builder
        floors = broadcast(build, floor)
        firsts = [build.gep(c, [self.at(columns, INT(v * LANES))]) for v in range(self.vectors)]
        with build.if_else(build.icmp_signed("==", start, INT(0))) as branches:
            for adding, branch in zip((True, False), branches):
                with branch:
                    for v, first in enumerate(firsts):
                        bias = None if adding else read(build, build.add(start, INT(4 * LANES * v)))
                        for i, row in enumerate(self.sums):
                            out = build.ptrtoint(build.gep(first, [self.at(rows, INT(i))]), INT)
                            total = build.fadd(
                                build.load(row[v]), read(build, out) if adding else bias
                            )
                            low = build.fcmp_ordered("<", total, floors)
                            write(build, out, build.select(low, floors, total))


def _tile_of(vectors: int) -> Any:
    @primitive(types.void, *[types.int64] * 10, types.float32)
    def multiply_tile(builder: Any, form: Any, depth: Any, start: Any, *args: Any) -> None:
        """The rest are: a with its rows and columns, the panel, c likewise, and ReLU's floor."""
        pointees = FLOAT, INT, INT, VECTOR, FLOAT, INT, INT
        addresses = [pointer(builder, arg, pointee) for arg, pointee in zip(args, pointees)]
        tile, done = _Tile(builder, vectors), builder.append_basic_block()
        switch = builder.switch(form, done)
        for known in (ANYHOW, IN_RUNS, ROWS_ADJACENT):
            switch.add_case(known, case := builder.append_basic_block())
            builder.position_at_end(case)
            tile.multiply(known, depth, *addresses[:4])
            builder.branch(done)
        builder.position_at_end(done)
        tile.finish(start, args[-1], *addresses[4:])

    return multiply_tile


narrow_tile, wide_tile = _tile_of(1), _tile_of(TILE_VECTORS)


def _block_of(vectors: int) -> Any:
    @primitive(types.void, *[types.int64] * 9)
    def multiply_block(builder: Any, adds: Any, depth: Any, *args: Any) -> None:
        """For matrices too small to repay tables. The rest are: a, with the bytes to its next row
        and term; b and c, each with those to its next row.
        """
        a, a_row, a_term, b, b_row, c, c_row = args

        def at(start: Any, step: Any, index: Any, skip: int = 0) -> Any:
            return builder.add(builder.add(start, builder.mul(step, index)), INT(4 * LANES * skip))

        outs = [(i, v, at(c, c_row, INT(i), v)) for i in range(BLOCK_ROWS) for v in range(vectors)]
        sums = [cgutils.alloca_once_value(builder, ZEROS) for _ in outs]
        with builder.if_then(builder.icmp_signed("!=", adds, INT(0))):
            for (*_, out), total in zip(outs, sums):
                builder.store(read(builder, out), total)
        with cgutils.for_range(builder, depth) as loop:
            rights = [read(builder, at(b, b_row, loop.index, v)) for v in range(vectors)]
            for (i, v, _), total in zip(outs, sums):
                left = builder.load(
                    pointer(builder, at(at(a, a_term, loop.index), a_row, INT(i)), FLOAT)
                )
                terms = broadcast(builder, left), rights[v], builder.load(total)
                builder.store(add_product(builder, *terms), total)
        for (*_, out), total in zip(outs, sums):
            write(builder, out, builder.load(total))

    return multiply_block


BLOCK_ROWS = TILE_ROWS // 4 * 4  # so that it divides a vector's lanes
narrow_block, wide_block = _block_of(1), _block_of(TILE_VECTORS)


@primitive(types.void, *[types.int64] * 4)
def transpose_block(builder: Any, source: Any, offsets: Any, out: Any, step: Any) -> None:
    """16 runs of 16 floats, at those offsets from `source`, as 16 vectors `step` bytes apart."""
    table = pointer(builder, offsets, INT)
    starts = [builder.load(builder.gep(table, [INT(lane)])) for lane in range(LANES)]
    vectors = [read(builder, builder.add(source, builder.mul(at, INT(4)))) for at in starts]
    half = LANES // 2
    zips = [[n + i // 2 + i % 2 * LANES for i in range(LANES)] for n in (0, half)]
    for _ in range(4):  # each round moves one bit from a lane's number to its vector's
        pairs = zip(vectors[:half], vectors[half:])
        vectors = [builder.shuffle_vector(*two, WHOLE_VECTOR(z)) for two in pairs for z in zips]
    for k, vector in enumerate(vectors):
        write(builder, builder.add(out, builder.mul(step, INT(k))), vector)
