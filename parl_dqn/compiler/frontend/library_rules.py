"""What Paddle's own Python needs, to be traced down to the few kernels in ops/."""

import operator
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import paddle
import paddle.nn.functional as F

from parl_dqn.compiler.frontend.tracer import Tracer, rule
from parl_dqn.compiler.graph import Unsupported

# Each gives the same for the same arguments, as long as models run on the CPU.
_FACTS = """in_dynamic_mode framework.in_dynamic_or_pir_mode framework.in_pir_mode
base.framework.in_dygraph_mode is_compiled_with_cuda is_compiled_with_rocm is_compiled_with_xpu
device.is_compiled_with_rocm device.is_compiled_with_cuda device.get_cudnn_version get_device
get_default_dtype broadcast_shape base.data_feeder.convert_dtype utils.convert_to_list
nn.functional.conv._update_padding_nd nn.functional.pooling._update_padding_nd get_flags"""
_CHECKS = "check_variable_and_dtype", "check_type", "check_dtype"  # for static graphs only


def _fact(function: Any, t: Tracer, /, *args: Any, **kwargs: Any) -> Any:
    return t.as_fixed(t.bind(function, args, kwargs)())


def _found(*names: str) -> Iterator[Any]:
    """Those that this release has."""
    for name in names:
        with suppress(AttributeError):
            yield operator.attrgetter(name)(paddle)


for _function in _found(*_FACTS.split()):
    rule(_function)(partial(_fact, _function))
rule(*_found(*(f"base.data_feeder.{name}" for name in _CHECKS)))(lambda t, *a, **k: None)
rule(*_found("base.framework._global_flags"))(lambda t: t.made({"FLAGS_npu_storage_format": False}))


@rule(warnings.warn)
def _warn(t: Tracer, /, *args: Any, **kwargs: Any) -> None:
    """Paddle's own warnings are given when the plan is checked, and Python shows each only once."""
    if not t.frames[-1].is_paddles:
        raise Unsupported("it calls warn")


@rule(paddle.utils.flatten)
def _flatten(t: Tracer, nest: Any) -> Any:
    if not isinstance(nest, list | tuple):
        return t.made([nest])
    return t.made([leaf for part in t.iterate(nest) for leaf in _flatten(t, part)])


@rule(paddle.utils.map_structure)
def _map_structure(t: Tracer, function: Any, *nests: Any) -> Any:
    if type(nests[0]) not in (list, tuple):
        return t.call(function, nests)
    parts = zip(*map(t.iterate, nests), strict=True)
    return t.made(type(nests[0])(_map_structure(t, function, *part) for part in parts))


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    *,
    scale: float | None = None,
) -> Any:
    """It is traced in place of Paddle's, which goes on to choose among a GPU's kernels."""
    query, key, value = (x.transpose([0, 2, 1, 3]) for x in (query, key, value))
    scores = paddle.matmul(query * (scale or query.shape[-1] ** -0.5), key, transpose_y=True)
    if is_causal:
        scores = scores + paddle.triu(paddle.full(scores.shape[-2:], -1e4), 1)
    elif attn_mask is not None and attn_mask.dtype == paddle.bool:
        scores = scores.masked_fill(~attn_mask, float("-inf"))
    elif attn_mask is not None:
        scores = scores + attn_mask
    weights = F.dropout(F.softmax(scores), dropout_p, training=training)
    return (weights @ value).transpose([0, 2, 1, 3])


rule(F.scaled_dot_product_attention)(lambda t, /, *args, **k: t.call(_attention, args, k))
