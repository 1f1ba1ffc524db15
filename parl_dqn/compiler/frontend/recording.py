"""The graph that a trace builds, and how Paddle's tensors and Python's numbers enter it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import paddle

from parl_dqn._paddle.private import cpu_generator
from parl_dqn._paddle.tensors import memory_of, on_host
from parl_dqn.compiler.frontend.guard_kernels import ATTRIBUTE
from parl_dqn.compiler.frontend.guards import MISSING, Guards, Live, form_of
from parl_dqn.compiler.frontend.values import Later, Storage, Traced
from parl_dqn.compiler.graph import Node, Unsupported
from parl_dqn.compiler.ops.arithmetic import detach
from parl_dqn.compiler.ops.elementwise import Leaf, Same
from parl_dqn.compiler.ops.memory import Change, Input, Output, Stored, constant, exact
from parl_dqn.compiler.ops.shapes import Broadcast, Flip, Reshape, Slice, Transpose, expand
from parl_dqn.compiler.views import Buffer, Shape

DTYPES = {
    name: getattr(paddle, name)
    for name in ("float32", "float64", "int32", "int64", "uint8", "bool")
}
PADDLE_DTYPE = type(paddle.float32)


ZEROED: Any = object()  # a gradient from before the trace, if there is one, after `clear_grad()`
_VIEWS = Reshape, Transpose, Slice, Broadcast, Flip, Same
Reader = Callable[[], np.ndarray]


class Recording:
    """`inputs` are the arguments, and then a node for each of `feeds`, which is read for a run."""

    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.with_gradients = True
        self.inputs: list[Node] = []
        self.feeds: list[Callable[[], Any]] = []
        self.outputs: list[Node] = []
        self.results: list[np.ndarray] = []  # where the plan puts them
        self.checks: list[Node] = []  # roots that no result depends on
        self.tensors: dict[int, Traced] = {}
        # Paddle's function, its arguments, the result, and the node that this had at first.
        self.calls: list[tuple[Any, Any, dict[str, Any], Any, Node]] = []
        self.has_draws = False
        self.draws_as_paddle = False  # for the check of a plan
        # By the id of a weight: it, and a Traced, None or ZEROED.
        self.gradients: dict[int, tuple[paddle.Tensor, Any]] = {}
        self.steps: list[tuple[Any, list[tuple[paddle.Tensor, Reader]]]] = []
        self.spent: set[Node] = set()  # what a `backward` has gone through
        self.replaced: list[Node] = []  # the earlier values of weights
        self.scratch: list[paddle.Tensor] = []  # tensors that only the plan knows
        self._stored: dict[Traced, Node] = {}
        self._changes: dict[Traced, tuple[Node, Change | None]] = {}

    def argument(self, shape: Shape, dtype: str) -> Node:
        if dtype not in (*DTYPES, "number"):
            raise Unsupported(f"a tensor is {dtype}")
        self.inputs.append(Node(Input(len(self.inputs)), (), shape, dtype))
        return exact(self.inputs[-1])

    def feed(self, read: Callable[[], Any], shape: Shape = (), dtype: str = "number") -> Node:
        self.feeds.append(read)
        return self.argument(shape, dtype)

    def number(self, value: Any) -> Node:
        if isinstance(value, Live):
            return self.feed(value.read) if value.read else constant(value.value)
        return constant(value)

    def output(self, node: Node, dense: bool = True) -> Reader:
        """What reads it after a run, as float32. The next run overwrites that array."""
        self.outputs.append(Output(dense)(node))
        return partial(self.results.__getitem__, len(self.outputs) - 1)

    def tensor(self, tensor: paddle.Tensor) -> Traced:
        """One from outside: in place if it is float32, and else copied in for each run."""
        if id(tensor) not in self.tensors:
            if tensor.dtype != paddle.float32 and tensor.stop_gradient:
                self.guards.memory(tensor)
                node = self.feed(tensor.numpy, tuple(tensor.shape), dtype_name(tensor.dtype))
                self._enter(tensor, node)
            else:
                self._enter(tensor, self._in_place(tensor))
                if tensor.ndim > 1:
                    self._until_not_zero(memory_of(tensor).any)
        return self.tensors[id(tensor)]

    def state(self, tensor: paddle.Tensor) -> Traced:
        """An optimizer's, which nobody reshapes, and which begins as zeros."""
        return self.tensors.get(id(tensor)) or self._enter(tensor, self._in_place(tensor, False))

    def _enter(self, tensor: paddle.Tensor, node: Node) -> Traced:
        self.tensors[id(tensor)] = traced = Traced(node, tensor)
        traced.storage.owner = traced
        if isinstance(node.op, Stored):
            self._stored[traced] = node
        return traced

    def gradient(self, weight: paddle.Tensor) -> Traced | None:
        """Its `.grad`."""
        _, known = self.gradients.get(id(weight), (weight, MISSING))
        if known is MISSING or known is ZEROED:
            shape = tuple(weight.shape)
            if self.guards.require(lambda: weight.grad is None):
                known = None
            elif known is ZEROED:
                known = Traced(expand(constant(0.0), shape))
            else:
                known = Traced(self.feed(lambda: weight.grad.numpy(), shape, "float32"))
            self.gradients[id(weight)] = weight, known
        return known

    def set_gradient(self, weight: paddle.Tensor, node: Node) -> None:
        """Paddle copies it into the present `.grad`, which the code may still hold."""
        _, before = self.gradients.get(id(weight), (weight, None))
        if isinstance(before, Traced):
            self.write(before, node)
        else:
            self.gradients[id(weight)] = weight, Traced(node)

    def note_step(self, optimizer: Any, gradients: dict[int, Node], scale: Node) -> None:
        """The gradients that it steps by, for the check of the plan."""

        def reader(gradient: Reader) -> Reader:
            return lambda: gradient() * factor()

        factor = self.output(scale)
        pairs = [
            (self.tensors[k].source, reader(self.output(g, False))) for k, g in gradients.items()
        ]
        self.steps.append((optimizer, pairs))

    def write(self, traced: Traced, node: Node, together: Change | None = None) -> None:
        """A change in place. One to a tensor from outside is stored at the end of a run."""
        old, owner = traced.current(), traced.storage.owner
        node = expand(node, old.shape)
        if owner is not None and traced not in self._stored:
            raise Unsupported("it changes an argument, or a view of a weight or a buffer, in place")
        if owner is not None:
            if together is None and self.with_gradients and (self.learns(traced) or node.learns):
                raise Unsupported("it changes a weight or a buffer in place, with gradients on")
            self._changes.pop(traced, None)
            self._changes[traced] = node, together
            self.replaced += [old] * old.learns
            node = Leaf(old.learns)(node)
        elif old.learns and not self.with_gradients:
            raise Unsupported("it changes a tensor that has a gradient, under no_grad")
        traced.node = node
        traced.writes = traced.storage.writes = traced.writes + 1

    def write_together(self, values: dict[Traced, Node], change: Change) -> None:
        for traced, node in values.items():
            self.write(traced, node, change)

    def changed_tensors(self) -> list[paddle.Tensor]:
        own = set(map(id, self.scratch))
        return [traced.source for traced in self._changes if id(traced.source) not in own]

    def stores(self) -> list[Node]:
        self._require_own_memory()
        changes: dict[int, Change] = {}
        for traced, (node, together) in self._changes.items():
            own = Change({}, together.first if together else ())
            changes.setdefault(id(together or traced), own).values[self._stored[traced]] = node
        return [change.store() for change in changes.values()]

    def _require_own_memory(self) -> None:
        """A write to one tensor would not show in another that shares its memory."""
        starts = np.array([traced.source.data_ptr() for traced in self._stored])
        ends = starts + [4 * node.size for node in self._stored.values()]
        for traced, start, end in zip(self._stored, starts, ends):
            if traced in self._changes and np.sum((starts < end) & (start < ends)) > 1:
                raise Unsupported("it changes a tensor that shares its memory with another")

    def _until_not_zero(self, has_values: Callable[[], Any]) -> None:
        """A factor of zero hides a wrong plan from its check, so that plan does not outlast it."""
        if not has_values():
            self.guards.require(has_values)

    def replaced_tensor(self, live: Live) -> Traced:
        read: Any = live.read
        self.guards.require(lambda: (form_of(read()), read().stop_gradient))
        tensor = live.value
        node = self.feed(lambda: read().numpy(), tuple(tensor.shape), dtype_name(tensor.dtype))
        return Traced(node, tensor, storage=Storage(owner="an attribute"), original=read)

    def _in_place(self, tensor: paddle.Tensor, shaped: bool = True) -> Node:
        self.guards.memory(tensor, shaped)
        if not on_host(tensor):
            raise Unsupported("the model is not on the CPU")
        if tensor.dtype != paddle.float32 or not tensor.is_contiguous() or not tensor.data_ptr():
            raise Unsupported("a weight is not contiguous float32")
        if not (tensor.stop_gradient or tensor.is_leaf):
            raise Unsupported("a tensor carries gradients from outside")
        data = memory_of(tensor)
        op = Stored(Buffer(data.size, data), not tensor.stop_gradient)
        return Node(op, (), tuple(tensor.shape), "float32")

    def learns(self, traced: Traced) -> bool:
        if traced.source is not None:
            self.guards.read(ATTRIBUTE, traced.source, "stop_gradient")
        return traced.node.learns

    def share_storage(self, result: Any, tensor: Any) -> None:
        """Where the result may be a view of that tensor, a write to either must spoil the other."""
        for view in result if isinstance(result, list) else [result]:
            if isinstance(tensor, Traced) and _base(view.node) is _base(tensor.node):
                view.storage, view.writes = tensor.storage, tensor.writes

    def pin(self, live: Live) -> Any:
        """Its value, for where no input can stand: a shape, an axis, a branch."""
        read = live.read
        if read is not None:
            self.guards.require(lambda: np.asarray(read()).tolist())
        return live.value

    def apply(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """A function of ops/ on traced values. Numbers that change are fed in, if it takes that."""
        try:
            return self._apply(function, args, kwargs, feeding=True)
        except Exception:
            if not _holds_number((args, tuple(kwargs.values()))):
                raise
        return self._apply(function, args, kwargs, feeding=False)

    def _apply(self, function: Any, args: Any, kwargs: dict[str, Any], feeding: bool) -> Any:
        tensors = {v.node.dtype for v in (*args, *kwargs.values()) if isinstance(v, Traced)}

        def convert(value: Any) -> Any:
            if isinstance(value, Traced):
                value.used, node = True, value.current()
                return node if self.with_gradients and self.learns(value) else detach(node)
            if isinstance(value, Later):
                raise Unsupported("it makes a tensor of another's values, by way of Python")
            if isinstance(value, Live):
                return self._live(value, feeding, tensors)
            if type(value) in (list, tuple):
                return type(value)(map(convert, value))
            if isinstance(value, PADDLE_DTYPE | np.dtype | type):
                return dtype_name(value)
            return value

        result = function(*map(convert, args), **{k: convert(v) for k, v in kwargs.items()})
        return Traced(result) if isinstance(result, Node) else [*map(Traced, result)]

    def _live(self, live: Live, feeding: bool, tensors: set[str]) -> Any:
        """`tensors`: the dtypes that it meets."""
        value, read = live.value, live.read
        if not isinstance(value, np.ndarray):
            if not (feeding and read):
                return self.pin(live)
            if tensors == {"float32"} or type(value) is float:
                return self.feed(read)
            # It decides a dtype, and a whole number must then stay exact.
            return self.pin(live) if tensors else self.feed(read, (), np.asarray(value).dtype.name)
        if value.dtype.name not in DTYPES:
            raise Unsupported(f"an array is {value.dtype}")
        if read is None:
            return constant(value, value.dtype.name)
        self._until_not_zero(lambda: read().any())
        return self.feed(read, value.shape, value.dtype.name)


def generator_rewinder() -> Callable[[], None]:
    """A call of the result takes Paddle's random numbers back to where they are now."""
    generator = cpu_generator()
    return partial(generator.set_state, generator.get_state())


def _base(node: Node) -> Node:
    while type(node.op) in _VIEWS:
        node = node.args[0]
    return node


def dtype_name(dtype: Any) -> str:
    if isinstance(dtype, PADDLE_DTYPE):
        return next((name for name, known in DTYPES.items() if known == dtype), str(dtype))
    return np.dtype(dtype).name


def _holds_number(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(map(_holds_number, value))
    return isinstance(value, Live) and not isinstance(value.value, np.ndarray)
