"""Paddle's functions, tensor methods and gradient modes in a trace."""

import inspect
import operator
from functools import partial
from types import FunctionType
from typing import Any

import paddle

from parl_dqn._common.arrays import all_below
from parl_dqn._common.ownership import is_unpatched
from parl_dqn.compiler import ops
from parl_dqn.compiler.frontend.arguments import modelled
from parl_dqn.compiler.frontend.guard_kernels import ENTRY, IN_CLASS
from parl_dqn.compiler.frontend.guards import MISSING, in_class
from parl_dqn.compiler.frontend.lookup import ATTRIBUTES
from parl_dqn.compiler.frontend.operators import OPERATIONS
from parl_dqn.compiler.frontend.recording import DTYPES, Traced
from parl_dqn.compiler.frontend.tracer import Manager, Rule, Tracer, rule
from parl_dqn.compiler.graph import FUNCTIONS, Invalid, Unsupported

_OPERATORS: dict[Any, str] = {
    operator.add: "add",
    operator.sub: "subtract",
    operator.mul: "multiply",
    operator.truediv: "Tensor.__truediv__",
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


def apply(name: str, t: Tracer, /, *args: Any, **kwargs: Any) -> Any:
    """Paddle's function of that name."""
    label = name.rpartition(".")[2].strip("_")
    try:
        args, kwargs = modelled(name, args, kwargs)
        given = {key: t.plain(value) for key, value in kwargs.items()}
        return t.made(t.recording.apply(FUNCTIONS[name], t.plain(args), given))
    except Unsupported as error:
        raise type(error)(f"{label}: {error}") from None
    except Exception:  # arguments that the function in ops/ has no form for
        raise Unsupported(f"{label} is called in a way that has no compiled form") from None


for _name in FUNCTIONS:
    try:
        _function = operator.attrgetter(_name)(paddle)
    except AttributeError:  # not in this release
        continue
    if not _name.startswith("Tensor."):
        rule(_function)(partial(apply, _name))


def _require_method(t: Tracer, name: str) -> None:
    t.guards.add(IN_CLASS, paddle.Tensor, name, method := in_class(paddle.Tensor, name))
    if not is_unpatched(method):
        raise Unsupported(f"Tensor.{name} is replaced")


def require_unpatched(t: Tracer, skipped: FunctionType) -> None:
    """For a function of ours whose work the plan does, so that what it calls is never called."""
    skipped = inspect.unwrap(skipped)
    for name in skipped.__code__.co_names:
        if callable(called := skipped.__globals__.get(name)):
            t.guards.add(ENTRY, skipped.__globals__, name, called)
            if not is_unpatched(called):
                raise Unsupported(f"{name} is replaced")
        elif callable(getattr(paddle.Tensor, name, None)):
            _require_method(t, name)


def _operate(t: Tracer, function: Any, *operands: Any) -> Any:
    if all(isinstance(x, Traced) and x.node.dtype == "bool" for x in operands):
        name = _ON_BOOLS.get(function) or _OPERATORS.get(function)
    else:
        name = _OPERATORS.get(function)
    if name is None:
        raise Unsupported(f"{function.__name__} of tensors has no compiled form")
    side = "" if isinstance(operands[0], Traced) else "r"
    if hasattr(paddle.Tensor, method := f"__{side}{function.__name__.rstrip('_')}__"):
        _require_method(t, method)
    return apply(name, t, *operands)


def _attribute(t: Tracer, tensor: Traced, name: str) -> Any:
    node = tensor.node
    facts = {"shape": t.made(list(node.shape)), "ndim": node.ndim, "size": node.size}
    if name in facts:
        return facts[name]
    if name == "dtype":
        return DTYPES[node.dtype]
    if name == "stop_gradient":
        return not t.recording.learns(tensor)
    if name == "dim":
        return Rule(lambda: node.ndim)
    if name == "T":
        return apply("t", t, tensor)
    if not hasattr(paddle.Tensor, name) and tensor.source is None:
        return MISSING
    for known in (f"Tensor.{name}", name):
        if known in FUNCTIONS:
            _require_method(t, name)
            return Rule(partial(apply, known, t, tensor))
    if name in ("numpy", "item", "tolist"):
        raise Unsupported(f"Python needs a tensor's value, from {name}()")
    raise Unsupported(f"a tensor's {name} has no compiled form")


ATTRIBUTES[Traced], OPERATIONS[Traced] = _attribute, _operate


@rule(all_below)
def _all_below(t: Tracer, values: Any, count: Any) -> bool:
    """Taken to hold. A run where it does not is given to Paddle."""
    if not isinstance(values, Traced):
        return t.compute(all_below, values, count)
    t.recording.checks.append(ops.indexing.below(values.node, t.pinned(count)))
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
rule(paddle.is_grad_enabled)(lambda t: t.recording.with_gradients)
rule(paddle.in_dynamic_mode)(lambda t: True)
rule(paddle.is_tensor)(lambda t, x: isinstance(x, Traced))


def traced_call(t: Tracer, function: Any, *args: Any) -> Any:
    """The result of a whole function."""
    result = t.call(function, args)
    if t.unentered:
        raise Unsupported("it leaves gradients switched on or off")
    return result


def node_of(value: Any, t: Tracer) -> Any:
    if not isinstance(value, Traced):
        raise Invalid(f"the result is a {type(value).__name__}, not a tensor")
    if value.node.dtype != "float32":
        raise Unsupported(f"the result is {value.node.dtype}, not float32")
    t.recording.learns(value)
    return value.node
