"""An optimizer's state by position. Paddle keys it by generated names, which vary by run."""

import paddle


def parameters_of(optimizer: paddle.optimizer.Optimizer) -> list[paddle.Tensor]:
    entries = optimizer._parameter_list
    return [p for entry in entries for p in (entry["params"] if type(entry) is dict else [entry])]


def accumulators_of(optimizer: paddle.optimizer.Optimizer) -> list[dict[str, paddle.Tensor]]:
    """Each parameter's moments and the like, made now if no step has made them yet."""
    parameters = parameters_of(optimizer)
    if optimizer.helper is None:  # Paddle makes it at the first step
        optimizer.helper = paddle.base.layer_helper.LayerHelper(type(optimizer).__name__)
    block = paddle.base.framework.default_main_program().global_block()
    optimizer._create_accumulators(block, [p for p in parameters if not p.stop_gradient])
    tables = optimizer._accumulators.items()
    return [{kind: table[p.name] for kind, table in tables if p.name in table} for p in parameters]
