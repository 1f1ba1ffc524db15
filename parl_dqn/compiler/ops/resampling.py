"""Padding and resizing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_dqn.compiler.graph import Invalid, Node, Unsupported, stands_for
from parl_dqn.compiler.ops.arithmetic import real
from parl_dqn.compiler.ops.indexing import gather
from parl_dqn.compiler.ops.memory import constant
from parl_dqn.compiler.ops.products import matmul
from parl_dqn.compiler.ops.shapes import (
    along,
    concat,
    expand,
    flip,
    padded,
    resized,
    swapped,
    whole,
)


@stands_for("_C_ops.pad")
def pad_every_axis(x: Node, sizes: Sequence[int], value: float) -> Node:
    return padded(real(x), [*zip(sizes[::2], sizes[1::2])], value)


@stands_for("_C_ops.pad3d")
def pad_volume(x: Node, sizes: Sequence[int], mode: str, value: float, data_format: str) -> Node:
    margins = [*zip(whole(sizes[::2]), whole(sizes[1::2]))][::-1]
    margins += [(0, 0)] * (data_format == "NDHWC")
    if mode == "constant":
        return padded(real(x), margins, value)
    for axis, (before, after) in enumerate(margins, real(x).ndim - len(margins)):
        size = x.shape[axis]
        if min(before, after) < 0 or (mode != "replicate" and max(before, after) >= size):
            raise Unsupported("its padding is negative, or as wide as the tensor")
        parts = [_margin(x, axis, before, mode, False)] if before else []
        parts += [x, _margin(x, axis, after, mode, True)] if after else [x]
        x = concat(parts, axis) if before or after else x
    return x


def _margin(x: Node, axis: int, count: int, mode: str, at_end: bool) -> Node:
    if mode == "circular":
        return along(x, axis, slice(count) if at_end else slice(-count, None))
    if mode == "reflect":
        return flip(along(x, axis, slice(-1 - count, -1) if at_end else slice(1, count + 1)), axis)
    edge = along(x, axis, slice(-1, None) if at_end else slice(1))
    return expand(edge, resized(x.shape, axis, count))


@stands_for("nn.functional.interpolate")
def interpolate(
    x: Node,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    data_format: Any = None,
) -> Node:
    """Nearest and linear, with the channels first."""
    axes, mode = range(2, real(x).ndim), mode.lower()
    if mode not in ("nearest", "linear", "bilinear") or (data_format or "NC")[1] != "C":
        raise Unsupported(f"it has mode {mode}, or its channels last")
    if (size is None) == (scale_factor is None) or (align_corners and mode == "nearest"):
        raise Invalid("its options do not go together")
    factors = np.broadcast_to(scale_factor or 0, len(axes))
    for axis, factor, wanted in zip(axes, factors, np.broadcast_to(size or 0, len(axes))):
        old = x.shape[axis]
        if factor * old % 1:  # releases differ on whether the factor or the sizes then count
            raise Unsupported("its scale_factor does not give a whole size")
        new = int(wanted or factor * old)
        if new == 1 < old:
            raise Unsupported("it shrinks an axis to one element")
        steps, ratio = np.arange(new, dtype=np.float32), np.float32(old / new)
        if mode == "nearest":
            x = gather(x, constant(steps * ratio, "int64"), axis)
            continue
        places = np.linspace(0, old - 1, new) if align_corners else (steps + 0.5) * ratio - 0.5
        shares = 1 - abs(places.clip(0, old - 1) - np.arange(old)[:, None])
        x = swapped(matmul(swapped(x, axis, -1), constant(shares.clip(0))), axis, -1)
    return x
