"""Each kernel on one thread, as a share of this core's peak.

For arithmetic, the peak is a loop of multiply-adds in registers. For the kernels that memory
limits, it is NumPy's copy of as many bytes.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from harness import compare_groups, seconds_each

IMAGES = 32, 42, 42, 32  # 7 MB, channels last
# The kind of product, and the shapes of its input and its weight.
PRODUCTS = {
    "product, 64 x 128 x 128": ("linear", (64, 128), (128, 128)),
    "product, 32 x 3136 x 512": ("linear", (32, 3136), (3136, 512)),
    "attention's, 256 x 16 x 16 x 16": ("matmul", (256, 16, 16), (256, 16, 16)),
    "convolution, 4 x 4 by 2": ("strided", (32, 20, 20, 32), (64, 32, 4, 4)),
    "Winograd, 3 x 3": ("same", IMAGES, (32, 32, 3, 3)),
    "Winograd, 5 x 5": ("same", IMAGES, (32, 32, 5, 5)),
}


def planned(function: Callable[..., Any], *shapes: tuple[int, ...]) -> tuple[Any, np.ndarray]:
    """What runs it, and its result."""
    import paddle

    from parl_dqn import set_num_threads
    from parl_dqn.compiler.frontend.functions import Function

    set_num_threads(1)
    tensors = [paddle.rand(shape) for shape in shapes]
    compiled = Function(lambda _, unused: function(*tensors).flatten()[:1], None)
    compiled(np.ones(1, np.float32))
    return compiled.last.plan.run, function(*tensors).numpy()


def product(kind: str, x: tuple[int, ...], weight: tuple[int, ...]) -> Iterator[float]:
    import paddle.nn.functional as F

    def convolve(stride: int, padding: Any, x: Any, weight: Any) -> Any:
        return F.conv2d(x, weight, None, stride, padding, data_format="NHWC")

    functions = {"strided": partial(convolve, 2, 0), "same": partial(convolve, 1, "SAME")}
    run, out = planned(functions.get(kind, lambda x, weight: x @ weight), x, weight)
    work = 2 * out.size * (np.prod(weight[1:]) if kind in functions else weight[-2])
    return (work / s / 1e9 for s in seconds_each(run, 1 + int(2e9 / work)))


def arithmetic_peak() -> Iterator[float]:
    import numba

    from parl_dqn.compiler.cpu.vector_kernels import LANES, lane_sum, multiply_add, plus, splat

    @numba.njit
    def spin(turns: int, start: float) -> float:
        k, a, b = splat(start), splat(start + 1), splat(start + 2)
        c, d, e = splat(start + 3), splat(start + 4), splat(start + 5)
        f, g, h = splat(start + 6), splat(start + 7), splat(start + 8)
        for _ in range(turns):  # eight sums, so that none waits for its last result
            a, b, c = multiply_add(k, k, a), multiply_add(k, k, b), multiply_add(k, k, c)
            d, e, f = multiply_add(k, k, d), multiply_add(k, k, e), multiply_add(k, k, f)
            g, h = multiply_add(k, k, g), multiply_add(k, k, h)
        return lane_sum(plus(plus(plus(a, b), plus(c, d)), plus(plus(e, f), plus(g, h))))

    turns = 8_000_000
    return (16 * LANES * turns / s / 1e9 for s in seconds_each(partial(spin, turns, 0.5), 1))


def streaming(kind: str) -> Iterator[float]:
    import paddle.nn.functional as F

    functions = {
        "element-wise": lambda x: F.relu(x * 0.9 + 0.1) * x,
        "sum": lambda x: x.sum([1, 2]),
        "max pooling": lambda x: F.max_pool2d(x, 2, data_format="NHWC"),
    }
    run, out = planned(functions[kind], IMAGES)
    return (4 * (np.prod(IMAGES) + out.size) / s / 1e9 for s in seconds_each(run, 20))


def memory_peak() -> Iterator[float]:
    source, copy = np.ones((2, *IMAGES), np.float32)
    return (2 * copy.nbytes / s / 1e9 for s in seconds_each(partial(np.copyto, copy, source), 20))


if __name__ == "__main__":
    products = {name: partial(product, *given) for name, given in PRODUCTS.items()}
    streams = {kind: partial(streaming, kind) for kind in ("element-wise", "sum", "max pooling")}
    options = {"more_is_better": True, "rounds": 15}
    compare_groups([{"peer: multiply-adds": arithmetic_peak, **products}], "GFLOP/s", **options)
    compare_groups([{"peer: a copy": memory_peak, **streams}], "GB/s", **options)
