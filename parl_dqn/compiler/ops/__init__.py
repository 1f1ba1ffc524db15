"""Each op with its shape, its gradient and its lowering, and Paddle's functions written in them."""

from parl_dqn.compiler.ops import (  # noqa: F401, as each enters itself in a table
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
