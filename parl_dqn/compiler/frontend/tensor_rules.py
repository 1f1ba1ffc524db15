"""Paddle's functions, tensor methods and gradient modes in a trace."""

import inspect
import operator
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import paddle

from parl_dqn._common.arrays import all_below
from parl_dqn._common.ownership import is_unpatched
from parl_dqn._paddle.private import KERNELS
from parl_dqn.compiler.frontend.arguments import modelled
from parl_dqn.compiler.frontend.guard_kernels import ENTRY, IN_CLASS
from parl_dqn.compiler.frontend.guards import MISSING, in_class
from parl_dqn.compiler.frontend.lookup import ATTRIBUTES
from parl_dqn.compiler.frontend.operators import OPERATIONS
from parl_dqn.compiler.frontend.recording import DTYPES
from parl_dqn.compiler.frontend.tracer import Manager, Rule, Tracer, rule
from parl_dqn.compiler.frontend.values import Later, Selection, Size, Traced
from parl_dqn.compiler.graph import FUNCTIONS, Invalid, Node, Unsupported
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.arithmetic import cast, real
from parl_dqn.compiler.ops.indexing import SELECTS, below
from parl_dqn.compiler.ops.known import known_value
from parl_dqn.compiler.ops.reductions import total
from parl_dqn.compiler.ops.shapes import expand, reshape

_OPERATORS: dict[Any, str] = {
    operator.add: "add",
    operator.sub: "subtract",
    operator.mul: "multiply",
    operator.truediv: "Tensor.__truediv__",
    operator.floordiv: "floor_divide",
    operator.mod: "remainder",
    operator.pow: "pow",
    operator.matmul: "matmul",
    operator.neg: "neg",
    operator.abs: "abs",
    operator.lt: "less_than",
    operator.le: "less_equal",
    operator.gt: "greater_than",
    operator.ge: "greater_equal",
    operator.eq: "equal",
    operator.ne: "not_equal",
    operator.getitem: "Tensor.__getitem__",
}
_ON_BOOLS = {
    operator.and_: "logical_and",
    operator.or_: "logical_or",
    operator.invert: "logical_not",
}
_REAL: dict[str, Any] = {}  # Paddle's own, for the names in FUNCTIONS
_COPIES = "clone", "to_tensor"  # their nodes are their arguments', but not their memory
# A tensor's methods and properties that are no function in ops/. Each takes the tracer first.
METHODS: dict[str, Callable[..., Any]] = {}
PROPERTIES: dict[str, Callable[[Tracer, Traced], Any]] = {}


def apply(name: str, t: Tracer, /, *args: Any, **kwargs: Any) -> Any:
    """Paddle's function of that name."""
    return _applied(name, _REAL.get(name), t, args, kwargs)


def _applied(name: str, function: Any, t: Tracer, args: Any, kwargs: dict[str, Any]) -> Any:
    """`function` is what a replay would call."""
    label = name.rpartition(".")[2].strip("_")
    try:
        args, kwargs = t.plain(args), {key: t.plain(value) for key, value in kwargs.items()}
        required, options = modelled(name, args, kwargs)
        result = t.made(t.recording.apply(FUNCTIONS[name], required, options))
    except Unsupported as error:
        raise type(error)(f"{label}: {error}") from None
    except Exception:  # arguments that the function in ops/ has no form for
        raise Unsupported(f"{label} is called in a way that has no compiled form") from None
    if required and name not in _COPIES:
        t.recording.share_storage(result, required[0])
    if function and isinstance(result, Traced) and t.recording.with_gradients:
        t.recording.calls.append((function, args, kwargs, result, result.node))
    return result


def _apply_or_enter(name: str, function: Any, t: Tracer, /, *args: Any, **kwargs: Any) -> Any:
    """Where ours does not take the call, Paddle's own Python may turn it into one that it takes."""
    try:
        return apply(name, t, *args, **kwargs)
    except Unsupported as refusal:
        if not isinstance(function, FunctionType):
            raise
        depth = len(t.frames)
        try:
            return t.call_python(function, args, kwargs)
        except Exception:
            del t.frames[depth:]
            raise refusal from None


def _is_also_a_kernel(name: str, function: Any) -> bool:
    """Paddle's Python calls such a kernel as users call the function."""
    passes_on = "_C_ops" in getattr(getattr(function, "__code__", None), "co_names", ())[:1]
    passes_on = passes_on and function.__code__.co_varnames == ("args", "kwargs")
    return hasattr(KERNELS, name) and (passes_on or name in ("add", "multiply", "cast"))


for _name in FUNCTIONS:
    try:
        _function = _REAL[_name] = operator.attrgetter(_name)(paddle)
    except AttributeError:  # not in this release
        continue
    if _is_also_a_kernel(_name, _function):
        rule(getattr(KERNELS, _name))(partial(apply, _name))
    while _function and not _name.startswith("Tensor."):  # and each that its decorators wrap
        rule(_function)(partial(_apply_or_enter, _name, _function))
        _function = getattr(_function, "__wrapped__", None)


def _require_method(t: Tracer, name: str) -> None:
    t.guards.add(IN_CLASS, paddle.Tensor, name, method := in_class(paddle.Tensor, name))
    if not is_unpatched(method):
        raise Unsupported(f"Tensor.{name} is replaced")


def require_unpatched(t: Tracer, skipped: Any) -> None:
    """For a function of ours whose work the plan does, so that what it calls is never called."""
    skipped = inspect.unwrap(skipped)
    for name in skipped.__code__.co_names:
        if callable(called := skipped.__globals__.get(name)):
            t.guards.add(ENTRY, skipped.__globals__, name, called)
            if not is_unpatched(called):
                raise Unsupported(f"{name} is replaced")
        elif callable(getattr(paddle.Tensor, name, None)):
            _require_method(t, name)


def _is_mask(value: Any) -> bool:
    return isinstance(value, Traced) and value.node.dtype == "bool"


def _operate(t: Tracer, function: Any, *operands: Any) -> Any:
    if function is operator.getitem and _is_mask(operands[1]):
        return Selection(*operands)
    if all(map(_is_mask, operands)):
        name = _ON_BOOLS.get(function) or _OPERATORS.get(function)
    else:
        name = _OPERATORS.get(function)
    if name is None:
        raise Unsupported(f"{function.__name__} of tensors has no compiled form")
    side = "" if isinstance(operands[0], Traced) else "r"
    if hasattr(paddle.Tensor, method := f"__{side}{function.__name__.rstrip('_')}__"):
        _require_method(t, method)
    return _applied(name, function, t, operands, {})


def _attribute(t: Tracer, tensor: Traced, name: str) -> Any:
    if name in PROPERTIES:
        return PROPERTIES[name](t, tensor)
    if (found := in_class(paddle.Tensor, name)) is MISSING and tensor.source is None:
        return MISSING
    known = next((key for key in (f"Tensor.{name}", name) if key in FUNCTIONS), None)
    if not (known or name in METHODS or isinstance(found, FunctionType)):
        raise Unsupported(f"a tensor's {name} has no compiled form")
    _require_method(t, name)
    if name in METHODS:
        return Rule(partial(METHODS[name], t, tensor))
    if known:
        return Rule(partial(_apply_or_enter, known, found, t, tensor))
    return MethodType(found, tensor)


def _size(t: Tracer, tensor: Traced) -> int:
    (size := Size(tensor.node.size)).shape = tensor.node.shape
    return size


def array_of(t: Tracer, tensor: Traced) -> Any:
    """`tensor.numpy()`."""
    if (known := known_value(node := tensor.current())) is not None:
        return t.compute(known.copy)
    if node.dtype == "float64":
        raise Unsupported("Python needs a float64 tensor's value")
    read = t.recording.output(node)
    return Later(lambda: read().astype(node.dtype))


def number_of(t: Tracer, tensor: Traced) -> Any:
    """`tensor.item()`."""
    if tensor.node.size > 1:
        raise Invalid("a tensor of several numbers is taken for one")
    if (known := known_value(tensor.current())) is not None:
        return known.item()
    if tensor.node.dtype == "float32":  # as a loss is, at every update
        read = t.recording.output(tensor.node)
        return Later(lambda: read().item(), True)
    array = array_of(t, tensor)
    return Later(lambda: array.read().item(), True)


PROPERTIES.update(
    shape=lambda t, x: t.made(list(x.node.shape)),
    ndim=lambda t, x: x.node.ndim,
    size=_size,
    dtype=lambda t, x: DTYPES[x.node.dtype],
    stop_gradient=lambda t, x: not t.recording.learns(x),
    T=lambda t, x: apply("t", t, x),
    mT=lambda t, x: apply("transpose", t, x, [*range(x.node.ndim - 2), -1, -2]),
)
METHODS.update(
    dict.fromkeys(("contiguous", "cpu"), lambda t, x: x),
    dim=lambda t, x: x.node.ndim,
    is_dist=lambda t, x: False,
    _use_gpudnn=lambda t, x, uses: x,
    numpy=array_of,
    item=number_of,
    tolist=lambda t, x: t.compute(lambda array: array.tolist(), array_of(t, x)),
)


def _of_selection(t: Tracer, selection: Selection, name: str) -> Rule:
    def reduced(x: Node, mask: Node) -> Node:
        mask = reshape(mask, mask.shape + (1,) * (x.ndim - mask.ndim))
        sums = total(e.where(mask, real(x), 0))
        return sums if name == "sum" else sums / total(cast(expand(mask, x.shape), "float32"))

    values, mask = selection.values, selection.mask
    if name not in ("sum", "mean") or values.node.shape[: mask.node.ndim] != mask.node.shape:
        raise Unsupported(SELECTS)
    return Rule(lambda: t.recording.apply(reduced, [values, mask], {}))


ATTRIBUTES.update({Traced: _attribute, Selection: _of_selection})
OPERATIONS[Traced] = _operate


@rule(all_below)
def _all_below(t: Tracer, values: Any, count: Any) -> bool:
    """Taken to hold. A run where it does not is given to Paddle."""
    if not isinstance(values, Traced):
        return t.compute(all_below, values, count)
    t.recording.checks.append(below(values.node, t.pinned(count)))
    return True


@rule(paddle.set_grad_enabled)
def _gradients(t: Tracer, mode: Any) -> Manager:
    """Paddle's takes effect at once, and not only at `with`."""
    recording = t.recording
    before, recording.with_gradients = recording.with_gradients, t.truth(mode)
    t.unentered += 1

    def enter() -> Any:
        t.unentered -= 1
        return lambda: setattr(recording, "with_gradients", before)

    return Manager(enter)


for _kind, _mode in ((paddle.no_grad, False), (paddle.enable_grad, True)):
    OPERATIONS[_kind] = partial(lambda mode, t, _: _gradients(t, mode), _mode)
    rule(_kind)(partial(lambda kind, t: kind(), _kind))
rule(paddle.einsum)(
    lambda t, equation, *operands: t.recording.apply(
        FUNCTIONS["einsum"], t.plain([equation, operands]), {}
    )
)
rule(paddle.is_grad_enabled)(lambda t: t.recording.with_gradients)
rule(paddle.is_tensor)(lambda t, x: isinstance(x, Traced))


def traced_call(t: Tracer, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The result of a whole function."""
    result = t.call(function, args, kwargs)
    if t.unentered:
        raise Unsupported("it leaves gradients switched on or off")
    return result


def node_of(value: Any, t: Tracer) -> Any:
    if not isinstance(value, Traced):
        raise Invalid(f"the result is a {type(value).__name__}, not a tensor")
    if value.node.dtype != "float32":
        raise Unsupported(f"the result is {value.node.dtype}, not float32")
    t.recording.learns(value)
    return value.current()
