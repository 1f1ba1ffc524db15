"""Cutting a long sum into pieces that can run side by side, and then adding those up."""

from parl_dqn.compiler.steps import LANES, Builder, Map, Product, Reduce
from parl_dqn.compiler.views import View, merged


def split_product(to: Builder, step: Product, most: int) -> None:
    """Adds the step, with its first inner axis cut into at most so many pieces.

    Where that is the only inner axis, a piece is a multiple of LANES long if it can be.
    """
    a_axis, b_axis = step.batch_axes + step.row_axes, step.batch_axes
    size = step.a.shape[a_axis]
    size //= LANES if size % LANES == 0 and a_axis == len(step.a.shape) - 1 else 1
    pieces = 1 if step.overlaps else _divisor(size, most)
    if pieces == 1:
        to.add(step)
        return
    a, b = _cut(step.a, a_axis, pieces), _cut(step.b, b_axis, pieces)
    sums = to.new((pieces, *step.c.shape))
    to.add(Product(a, b, sums, step.batch_axes + 1, step.row_axes))
    total = to.new(step.c.shape) if step.bias or step.relu else step.c
    to.add(Reduce("sum", _first_axis_last(sums), total))
    if total is not step.c:
        inputs = (total, step.bias.broadcast(total.shape)) if step.bias else (total,)
        code: list[tuple[str, tuple[int, ...]]] = [("add", (0, 1))] if step.bias else []
        code += [("relu", (len(inputs) + len(code) - 1,))] * step.relu
        to.add(Map(inputs, tuple(code), (step.c,), (len(inputs) + len(code) - 1,)))


def split_reduce(to: Builder, step: Reduce, most: int) -> None:
    kept, axes = len(step.out.shape), step.x.axes()
    reduced = merged(axes[kept:])
    pieces = _divisor(reduced[0][0], most) if reduced and step.kind != "argmax" else 1
    if pieces == 1:
        to.add(step)
        return
    partial = to.new((pieces, *step.out.shape), [0, *(axis + 1 for axis in step.out.order())])
    to.add(Reduce(step.kind, _cut(step.x.with_axes(axes[:kept] + reduced), kept, pieces), partial))
    to.add(Reduce("max" if step.kind == "max" else "sum", _first_axis_last(partial), step.out))


def _divisor(size: int, most: int) -> int:
    return next(count for count in range(max(1, min(size, most)), 0, -1) if size % count == 0)


def _cut(view: View, axis: int, pieces: int) -> View:
    """With a new first axis that runs over the pieces."""
    axes = view.axes()
    length, stride = axes[axis][0] // pieces, axes[axis][1]
    axes[axis] = length, stride
    return view.with_axes([(pieces, length * stride), *axes])


def _first_axis_last(view: View) -> View:
    return view.transpose([*range(1, len(view.shape)), 0])
