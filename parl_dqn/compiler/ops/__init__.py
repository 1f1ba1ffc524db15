"""Each op with its shape, its gradient and its lowering, and Paddle's functions written in them."""

from parl_dqn.compiler.ops import (
    activations,
    arithmetic,
    creation,
    images,
    indexing,
    losses,
    normalization,
    products,
    reductions,
    shapes,
)

__all__ = [
    "activations",
    "arithmetic",
    "creation",
    "images",
    "indexing",
    "losses",
    "normalization",
    "products",
    "reductions",
    "shapes",
]
