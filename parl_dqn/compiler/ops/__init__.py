"""Each op with its shape, its gradient and its lowering, and Paddle's functions written in them."""

from parl_dqn.compiler.ops import (
    activations,
    arithmetic,
    convolution,
    creation,
    einsum,
    indexing,
    known,
    losses,
    normalization,
    ordering,
    pooling,
    products,
    reductions,
    resampling,
    shapes,
)

__all__ = [
    "activations",
    "arithmetic",
    "convolution",
    "creation",
    "einsum",
    "indexing",
    "known",
    "losses",
    "normalization",
    "ordering",
    "pooling",
    "products",
    "reductions",
    "resampling",
    "shapes",
]
