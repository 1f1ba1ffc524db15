"""A graph as text, with a line for each node."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from parl_dqn.compiler.graph import Node, needed_for
from parl_dqn.compiler.ops.elementwise import Elementwise
from parl_dqn.compiler.ops.memory import Constant, Stored
from parl_dqn.compiler.simplify import simplified


def graph_text(parts: Sequence[Sequence[Node]]) -> str:
    """As it is run, after the rewrites."""
    nodes = needed_for(simplified([root for part in parts for root in part]))
    names = {node: f"%{number}" for number, node in enumerate(nodes)}
    return "\n".join(
        f"  {names[node]} = {_call(node, names)}: {node.dtype}{list(node.shape)}" for node in nodes
    )


def _call(node: Node, names: dict[Node, str]) -> str:
    op, args = node.op, [names[arg] for arg in node.args]
    if isinstance(op, Constant):
        return f"{np.frombuffer(op.data, np.float32)[0]:g}" if node.size == 1 else "constant"
    if isinstance(op, Stored):
        return "weight" if op.trainable else "stored"
    if isinstance(op, Elementwise):
        return f"{op.name}({', '.join(args)})"
    values = {field: getattr(op, field.name) for field in fields(op)}
    options = [f"{field.name}={x}" for field, x in values.items() if x != field.default]
    return f"{type(op).__name__}({', '.join(args + options)})"
