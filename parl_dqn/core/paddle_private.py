"""What Paddle offers only under private names."""

from typing import Any

import paddle
from paddle.optimizer.lr import LRScheduler


def scheduler_of(optimizer: paddle.optimizer.Optimizer) -> LRScheduler | None:
    return optimizer._learning_rate if isinstance(optimizer._learning_rate, LRScheduler) else None


def rate_cache_of(optimizer: paddle.optimizer.Optimizer) -> dict[Any, Any]:
    return optimizer._learning_rate_map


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
    optimizer._create_accumulators(block, [p for p in parameters if not p.stop_gradient])
    tables = optimizer._accumulators.items()
    return [{kind: table[p.name] for kind, table in tables if p.name in table} for p in parameters]
