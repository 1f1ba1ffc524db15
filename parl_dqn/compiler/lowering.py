"""From a graph to steps. Element-wise ops in a row become one step, with no buffers between."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from parl_dqn.compiler.graph import Node, needed_for
from parl_dqn.compiler.ops.elementwise import Elementwise
from parl_dqn.compiler.ops.memory import Input, Output, Store
from parl_dqn.compiler.ops.reductions import Reduction
from parl_dqn.compiler.ops.shapes import Concat, Pad, Reshape
from parl_dqn.compiler.simplify import simplified
from parl_dqn.compiler.steps import LANES, Builder, Map, Program, Step, touched
from parl_dqn.compiler.views import Buffer, Shape, View

_MOST_IN_A_STEP = 80
_FUSED_FROM = 1 << 19  # fewer terms stay in the cache anyway


def lower(parts: Sequence[Sequence[Node]], inputs: Sequence[Node]) -> Program:
    """Each part lists Output, Store and checking nodes. The outputs keep their order."""
    flat = iter(simplified([root for part in parts for root in part]))
    roots = [[next(flat) for _ in part] for part in parts]
    part_of: dict[Node, int] = {}
    for index, part in enumerate(roots):
        for node in needed_for(part):
            part_of.setdefault(node, index)
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in part_of:
        for arg in node.args:
            users[arg].append(node)
    groups = _groups(list(part_of), users)

    builders = [Builder() for _ in parts]
    for node, index in part_of.items():
        for arg in node.args if _can_hold(node, users) else ():
            if part_of[arg] == index and not isinstance(arg.op, Pad):
                builders[index].holders.setdefault(arg, node)
    views: dict[Node, View] = {}
    for node, index in part_of.items():
        if node in groups:
            _lower_group(builders[index], groups[node], users, views)
        elif not isinstance(node.op, Elementwise) and node not in views:
            views[node] = node.op.lower(builders[index], node, *(views[arg] for arg in node.args))
    fed = {node.op: view for node, view in views.items() if isinstance(node.op, Input)}
    return Program(
        [_reading_old_values(builder.steps) for builder in builders],
        [fed.get(node.op) for node in inputs],  # type: ignore[call-overload]
        [views[root] for part in roots for root in part if isinstance(root.op, Output)],
    )


def _can_hold(node: Node, users: dict[Node, list[Node]]) -> bool:
    """Whether its arguments can be computed right where it will lie."""
    if isinstance(node.op, Reshape):  # as in `stack`
        before, after = ([size for size in x.shape if size > 1] for x in (node.args[0], node))
        return before == after and all(isinstance(user.op, Concat) for user in users[node])
    return isinstance(node.op, Concat) or (isinstance(node.op, Pad) and node.op.is_border())


def _reading_old_values(steps: list[Step]) -> list[Step]:
    """A stored node stands for its old value. One that is read after its store is copied first."""
    to, copies, written = Builder(), dict[Buffer, Buffer](), set[Buffer]()
    rest: list[Step] = []

    def old(field: Any) -> Any:
        if type(field) is tuple:
            return tuple(map(old, field))
        if not isinstance(field, View) or field.buffer not in written or field in in_place:
            return field
        if (buffer := field.buffer) not in copies:
            whole = View.dense(buffer, (buffer.size,))
            copies[buffer] = to.copy(whole, to.new(whole.shape)).buffer
        return field._replace(buffer=copies[buffer])

    for step in steps:
        stores = [view for view in touched(step)[1] if view.buffer.data is not None]
        in_place = [view for view in stores if view.buffer not in written]
        in_place += [view.broadcast(view.shape) for view in in_place]
        written.update(view.buffer for view in stores)
        if isinstance(step, Map):
            rest.append(step._replace(inputs=old(step.inputs)))
        else:
            rest.append(type(step)(*map(old, step)))
    return to.steps + rest


def _groups(order: list[Node], users: dict[Node, list[Node]]) -> dict[Node, list[Node]]:
    """The members of each step, under the last of them. A node waits until it is first needed."""
    place = {node: index for index, node in enumerate(order)}
    groups: dict[Node, list[Node]] = {}
    for node in reversed(order):
        if not isinstance(node.op, Elementwise | Store):
            continue
        first = order[min(place[user] for user in users[node] or [node])]
        if first in groups and first.shape == node.shape and len(groups[first]) < _MOST_IN_A_STEP:
            groups[first].insert(0, node)
            place[node] = place[first]
        else:
            groups[node] = [node]
    return groups


def _lower_group(
    to: Builder, members: list[Node], users: dict[Node, list[Node]], views: dict[Node, View]
) -> None:
    last, inside = members[-1], set(members)
    stores = last.op.pairs(last) if isinstance(last.op, Store) else []
    formulas = [(node, node.op) for node in members if isinstance(node.op, Elementwise)]
    operands = [arg for node, _ in formulas for arg in node.args] + [new for _, new in stores]
    sources = [arg for arg in dict.fromkeys(operands) if arg not in inside]
    number = {node: i for i, node in enumerate(sources + [node for node, _ in formulas])}
    inputs = tuple(views[source].broadcast(last.shape) for source in sources)

    written = [(views[old], number[new]) for old, new in stores]
    order = _layout(last.shape, inputs)
    axes = [axis for axis in order if last.shape[axis] > 1]
    sums = [user for node, _ in formulas for user in users[node] if _can_sum(user, axes, inputs)]
    for node, _ in formulas:
        if not inside.union(sums).issuperset(users[node]):
            views[node] = (
                to.result_in_runs(node, order, axes[-1]) if sums else to.result(node, order)
            )
            written.append((views[node], number[node]))
    for node in sums:
        views[node] = to.fill(to.new(node.shape, order), 0.0)
        written.append((views[node].broadcast(last.shape), number[node.args[0]]))
    code = tuple((op.name, tuple(number[arg] for arg in node.args)) for node, op in formulas)
    outputs, results = zip(*written)
    if sums:  # the step walks its axes in order, so the outermost must be one that all keep
        inputs, outputs = (tuple(x.transpose(axes) for x in side) for side in (inputs, outputs))
    to.add(Map(inputs, code, outputs, results, bool(stores), len(sums)))


def _can_sum(node: Node, axes: list[int], inputs: Sequence[View]) -> bool:
    """Whether it is taken while its terms are computed, so that they need not be written out."""
    if not isinstance(op := node.op, Reduction) or op.kind != "sum":
        return False
    if node.args[0].size < _FUSED_FROM or axes[0] in op.axes:
        return False
    in_rows = all(x.strides[axes[-1]] in (0, 1) and x.buffer.dtype == "float32" for x in inputs)
    return in_rows and node.args[0].shape[axes[-1]] >= LANES


def _layout(shape: Shape, inputs: Sequence[View]) -> list[int]:
    """That of a whole input, an unusual one first, so that images stay channels-last."""
    plain = list(range(len(shape)))
    whole = [view for view in inputs if all(s or n == 1 for n, s in view.axes())]
    return next((view.order() for view in whole if view.order() != plain), plain)
