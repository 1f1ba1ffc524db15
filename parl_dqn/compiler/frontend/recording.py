"""The graph that a trace builds, and how Paddle's tensors and Python's numbers enter it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle

from parl_dqn._paddle.tensors import memory_of, on_host
from parl_dqn.compiler.frontend.guard_kernels import ATTRIBUTE
from parl_dqn.compiler.frontend.guards import Guards, Live, form_of
from parl_dqn.compiler.graph import Node, Unsupported
from parl_dqn.compiler.ops.arithmetic import detach
from parl_dqn.compiler.ops.memory import Input, Stored, constant, exact
from parl_dqn.compiler.views import Buffer, Shape

DTYPES = {
    name: getattr(paddle, name)
    for name in ("float32", "float64", "int32", "int64", "uint8", "bool")
}
PADDLE_DTYPE = type(paddle.float32)


@dataclass(eq=False)
class Traced:
    """What the traced code holds in place of a tensor. `source` is the tensor, if there is one."""

    node: Node
    source: paddle.Tensor | None = None
    used: bool = False


class Recording:
    """`inputs` are the arguments, and then a node for each of `feeds`, which is read for a run."""

    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.with_gradients = True
        self.inputs: list[Node] = []
        self.feeds: list[Callable[[], Any]] = []
        self.checks: list[Node] = []  # roots that no result depends on
        # An algorithm, a name, and a mean: in the graph, or one that Python computes.
        self.logs: list[tuple[Any, str, Node | Callable[[], float]]] = []
        self.tensors: dict[int, Traced] = {}

    def argument(self, shape: Shape, dtype: str) -> Node:
        if dtype not in (*DTYPES, "number"):
            raise Unsupported(f"a tensor is {dtype}")
        self.inputs.append(Node(Input(len(self.inputs)), (), shape, dtype))
        return exact(self.inputs[-1])

    def feed(self, read: Callable[[], Any], shape: Shape = (), dtype: str = "number") -> Node:
        self.feeds.append(read)
        return self.argument(shape, dtype)

    def tensor(self, tensor: paddle.Tensor) -> Traced:
        """One from outside: in place if it is float32, and else copied in for each run."""
        if id(tensor) not in self.tensors:
            if tensor.dtype != paddle.float32 and tensor.stop_gradient:
                self.guards.memory(tensor)
                node = self.feed(tensor.numpy, tuple(tensor.shape), dtype_name(tensor.dtype))
            else:
                node = self.stored(tensor)
                if tensor.ndim > 1:
                    self._until_not_zero(memory_of(tensor).any)
            self.tensors[id(tensor)] = Traced(node, tensor)
        return self.tensors[id(tensor)]

    def _until_not_zero(self, has_values: Callable[[], Any]) -> None:
        """A factor of zero hides a wrong plan from its check, so that plan does not outlast it."""
        if not has_values():
            self.guards.require(has_values)

    def replaced_tensor(self, live: Live) -> Traced:
        read: Any = live.read
        self.guards.require(lambda: (form_of(read()), read().stop_gradient))
        tensor = live.value
        node = self.feed(lambda: read().numpy(), tuple(tensor.shape), dtype_name(tensor.dtype))
        return Traced(node, tensor)

    def stored(self, tensor: paddle.Tensor, shaped: bool = True) -> Node:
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
                value.used = True
                return (
                    value.node if self.with_gradients and self.learns(value) else detach(value.node)
                )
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


def dtype_name(dtype: Any) -> str:
    if isinstance(dtype, PADDLE_DTYPE):
        return next((name for name, known in DTYPES.items() if known == dtype), str(dtype))
    return np.dtype(dtype).name


def _holds_number(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(map(_holds_number, value))
    return isinstance(value, Live) and not isinstance(value.value, np.ndarray)
