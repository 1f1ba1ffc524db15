"""What Paddle offers only under private names."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from itertools import count, repeat
from typing import Any

import paddle
from paddle.optimizer.lr import LRScheduler

KERNELS = paddle._C_ops
_set_frame_hook = getattr(paddle.framework.core, "set_eval_frame", lambda hook: None)
MEMBER_TABLES = "_parameters", "_sub_layers", "_buffers"
FORWARD_HOOKS = "_forward_pre_hooks", "_forward_post_hooks"
CONV_OPTIONS = (
    *("_padding_mode", "_stride", "_updated_padding", "_padding_algorithm", "_dilation"),
    *("_groups", "_data_format"),
)

# The number that each weight's next gradient hook will get, unless someone else adds one first.
_next_hook: dict[int, Iterator[int]] = {}


def counter_of_changes(tensor: paddle.Tensor) -> Callable[[], int]:
    """It counts in-place ops."""
    return tensor._inplace_version


def holder_of(tensor: paddle.Tensor) -> paddle.Tensor:
    """One that keeps the tensor's present memory, wherever the tensor itself moves."""
    holder = paddle.Tensor()
    tensor._share_buffer_to(holder)
    return holder


def move_into(tensor: paddle.Tensor, holder: paddle.Tensor) -> None:
    if tensor.data_ptr() != holder.data_ptr():
        holder._share_buffer_to(tensor)


def set_gradient(weight: paddle.Tensor, gradient: paddle.Tensor) -> None:
    """A copy. After `clear_grad`, the next `backward` would overwrite it, and not add to it."""
    weight.grad = gradient
    weight._unset_fake_empty()


def has_memory(tensor: paddle.Tensor) -> bool:
    return bool(tensor._is_initialized())


def unsaved_buffers(layer: paddle.nn.Layer) -> set[str]:
    """The names of those that are not in its `state_dict`, as a plain tensor attribute is not."""
    return layer._non_persistable_buffer_names_set


def named(option: str) -> str:
    """The attribute under which an optimizer or a regularizer keeps that argument."""
    return f"_{option}"


def layers_of(model: paddle.nn.Layer) -> list[paddle.nn.Layer]:
    """`sublayers(include_self=True)` in a tenth of the time."""
    layers, seen = [model], {id(model), id(None)}
    for layer in layers:
        for inner in layer._sub_layers.values():
            if id(inner) not in seen:
                seen.add(id(inner))
                layers.append(inner)
    return layers


def has_hooks_with_keywords(layer: paddle.nn.Layer) -> bool:
    return any(vars(layer).get(f"{name}_with_kwargs_flag") for name in FORWARD_HOOKS)


class HookWatch:
    """A call says whether any of the weights has had a gradient hook.

    Paddle does not list a tensor's hooks, but it numbers them; so this adds one and removes it.
    """

    def __init__(self, weights: Sequence[paddle.Tensor]) -> None:
        for weight in (weight for weight in weights if id(weight) not in _next_hook):
            _next_hook[id(weight)] = count()
            weakref.finalize(weight, _next_hook.pop, id(weight))
        self._weights, self._counters = weights, [_next_hook[id(weight)] for weight in weights]

    def __call__(self) -> bool:
        numbers = [*map(paddle.Tensor._register_grad_hook, self._weights, repeat(print))]
        all(map(paddle.Tensor._remove_grad_hook, self._weights, numbers))  # each gives True
        return numbers != [*map(next, self._counters)]


def accumulator_tables(optimizer: paddle.optimizer.Optimizer) -> dict[str, dict[str, Any]]:
    return optimizer._accumulators


def make_picklable(optimizer: paddle.optimizer.Optimizer) -> None:
    """Paddle makes its tables with a lambda, and keys a cache, which it refills, by a program."""
    optimizer._accumulators.default_factory = dict
    optimizer._learning_rate_map.clear()


def scheduler_of(optimizer: paddle.optimizer.Optimizer) -> LRScheduler | None:
    return optimizer._learning_rate if isinstance(optimizer._learning_rate, LRScheduler) else None


def rate_cache_of(optimizer: paddle.optimizer.Optimizer) -> dict[Any, Any]:
    return optimizer._learning_rate_map


def refresh_rate(optimizer: paddle.optimizer.Optimizer) -> None:
    """Paddle steps by a copy of what `get_lr` gives, which only `set_lr` brings up to date."""
    if isinstance(rate := getattr(optimizer, "_learning_rate", None), float):
        for cached in rate_cache_of(optimizer).values():
            cached.fill_(rate)


def is_under_to_static() -> bool:
    """Paddle then rewrites the bytecode of all that is called, and fails on the compiler's own."""
    if (hook := _set_frame_hook(None)) is not None:
        _set_frame_hook(hook)
    return hook is not None


def cpu_generator() -> Any:
    return paddle.base.core.default_cpu_generator()


def with_named_outputs(graph: bytes, names: tuple[str, ...]) -> bytes:
    """For the protobuf graphs of Paddle 2."""
    program = paddle.base.core.ProgramDesc(graph)
    block = program.block(0)
    for operation in map(block.op, range(block.op_size())):
        if operation.type() == "fetch":
            block._rename_var(
                operation.input("X")[0].encode(), names[operation.attr("col")].encode()
            )
    return program.serialize_to_string()


def parameters_of(optimizer: paddle.optimizer.Optimizer) -> list[paddle.Tensor]:
    entries = optimizer._parameter_list
    return [p for entry in entries for p in (entry["params"] if type(entry) is dict else [entry])]


def accumulators_of(optimizer: paddle.optimizer.Optimizer) -> list[dict[str, paddle.Tensor]]:
    """Each parameter's moments and the like, made now if no step has made them yet.

    They go by position, since Paddle keys them by generated names, which vary by run.
    """
    parameters = parameters_of(optimizer)
    if optimizer.helper is None:  # Paddle makes it at the first step
        optimizer.helper = paddle.base.layer_helper.LayerHelper(type(optimizer).__name__)
    block = paddle.base.framework.default_main_program().global_block()
    groups = optimizer._param_groups
    for group in groups if type(groups[0]) is dict else [{"params": groups}]:
        learning = [p for p in group["params"] if not p.stop_gradient]
        # A group's own betas are where its powers begin.
        optimizer._create_accumulators(
            block, group | {"params": learning} if len(group) > 1 else learning
        )
    tables = optimizer._accumulators.items()
    return [{kind: table[p.name] for kind, table in tables if p.name in table} for p in parameters]
