"""For each function in ops/ that has options, a strategy of calls that draws them."""

import paddle
from compiler.support import weights
from hypothesis import strategies as st

some, flags, floats = st.sampled_from, st.booleans(), st.sampled_from([-1.5, 0, 0.3, 1, 2.0, 7])
# There, `where` makes float64 of a number, and `gather` has wrong gradients on a later axis.
OLD = paddle.__version__ < "3.1"
AXES = some([0, 1, 2, -1, -2])
MANY_AXES = AXES | some([None, [], [1], [1, 2], (0, -1), [2, 0], [0, 1, 2]])
DTYPES = some(["float32", "int64", "int32", "bool", "float64", paddle.float32, paddle.int64])
OR_NO_DTYPE = st.none() | DTYPES
LAYOUTS, REDUCTIONS = some(["NCHW", "NHWC"]), some(["none", "mean", "sum"])
PAIRS = st.integers(1, 4) | st.tuples(st.integers(1, 4), st.integers(1, 3))
PADDINGS = some([0, 1, "SAME", "SAME", "same", "VALID", [1, 0], [0, 1, 1, 0], [1, 0, 1, 1], [1]])


def real(*shape, seed=0, scale=1.0, learns=True):
    def make():
        (tensor,) = weights(shape, seed=seed)
        return paddle.to_tensor(tensor.numpy() * scale, stop_gradient=not learns)

    return st.builds(make)


def whole(count, *shape, dtype="int64"):
    return real(*shape, learns=False).map(
        lambda x: (x.abs() * 9).astype("int64").astype(dtype) % count
    )


def positive(*shape):
    return real(*shape, seed=2, learns=False).map(lambda x: x.abs() + 0.1)


X, Y = real(3, 4, 5, scale=3.0), real(3, 4, 5, seed=1)
MASK = real(3, 4, 5, seed=3, learns=False).map(lambda x: x > 0)
ANY = (
    X
    | real(3, 4, 5, scale=3.0, learns=False)
    | MASK
    | whole(4, 3, 4, 5)
    | whole(4, 3, 4, 5, dtype="int32")
)
NUMBERS = floats | some([True, 0.5])
IMAGES = some([(2, 3, 6, 6), (1, 3, 7, 5), (2, 3, 4, 9)]).flatmap(lambda shape: real(*shape))
SHAPES = some([[2, 3], (1,), [], 3])


def call(*args, **options):
    """The arguments that it needs, and any of its options."""
    return st.tuples(st.tuples(*args), st.fixed_dictionaries({}, optional=options))


def reducing(x=X, **more):
    return call(x, axis=MANY_AXES, keepdim=flags, **more)


def pooling(**more):
    options = {"stride": st.none() | PAIRS, "ceil_mode": flags, "data_format": LAYOUTS, **more}
    return st.tuples(
        st.tuples(IMAGES, PAIRS), st.fixed_dictionaries({"padding": PADDINGS}, optional=options)
    )


CONVOLUTION = {"stride": some([1, 2]), "padding": some([0, 1, "SAME", "VALID"])}
CONVOLUTION |= {"dilation": some([1, 2]), "groups": some([1, 2])}


def along_an_axis(*values, **options):
    indices = some([(3, 4, 5), (3, 4, 2), (3, 1, 5), (1, 1, 2)]).flatmap(lambda s: whole(3, *s))
    return call(X, indices | whole(3, 3, 4, 5), *values, AXES, **options)


CALLS = {
    "scale": call(X, scale=floats, bias=floats, bias_after_scale=flags, act=some([None, "relu"])),
    "clip": call(ANY, min=st.none() | floats, max=st.none() | floats),
    "cast": call(ANY, DTYPES),
    "where": call(MASK, X | ANY, Y | ANY if OLD else Y | ANY | NUMBERS),
    "masked_fill": call(X, MASK | MASK.map(lambda m: m[0]), floats | real(1)),
    "lerp": call(X, Y, floats | Y),
    "pow": call(X | positive(3), floats | some([0.5, 3])),
    "add": call(ANY, ANY, alpha=floats),
    **{name: call(ANY, ANY) for name in ("subtract", "maximum", "less_than", "logical_and")},
    "divide": call(X, Y, rounding_mode=some([None, "floor"])),
    "reshape": call(X, some([[-1], [0, -1], [5, 0, 3], (2, -1, 3)])),
    "flatten": call(X, start_axis=AXES, stop_axis=AXES),
    "squeeze": call(real(1, 4, 1), axis=MANY_AXES),
    "unsqueeze": call(X, MANY_AXES),
    "flip": call(X, MANY_AXES),
    "tile": call(X, some([[2], [1, 2, 1], [2, 1, 1, 2]])),
    "concat": call(st.tuples(X, Y), axis=AXES),
    "stack": call(st.tuples(X, Y), axis=AXES),
    "split": call(X, some([1, 2, [1, -1], [2, 2], [-1, 1, 1]]), axis=AXES),
    "chunk": call(X, st.integers(1, 4), axis=AXES),
    "unbind": call(X, axis=AXES),
    "unstack": call(X, axis=AXES),
    "to_tensor": call(
        ANY | NUMBERS | some([[1, 2], [0.5]]),
        dtype=OR_NO_DTYPE,
        stop_gradient=flags,
        place=some([None, "cpu"]),
    ),
    "full": call(SHAPES, NUMBERS | positive(1), dtype=OR_NO_DTYPE, requires_grad=flags),
    "full_like": call(ANY, NUMBERS, dtype=OR_NO_DTYPE),
    **{name: call(SHAPES, dtype=OR_NO_DTYPE) for name in ("zeros", "ones")},
    **{name: call(ANY, dtype=OR_NO_DTYPE) for name in ("zeros_like", "ones_like")},
    "arange": call(
        start=floats, end=some([None, 5, -3]), step=some([1, 2, -1, 0.25]), dtype=OR_NO_DTYPE
    ),
    "linspace": call(floats, floats, st.integers(1, 4), dtype=OR_NO_DTYPE),
    "eye": call(st.integers(1, 3), num_columns=some([None, 2]), dtype=OR_NO_DTYPE),
    "take_along_axis": along_an_axis(broadcast=flags),
    "put_along_axis": along_an_axis(
        Y, reduce=some(["add", "add", "assign"]), include_self=flags, broadcast=flags
    ),
    "gather": call(X, whole(3, 4) | whole(3, 4, 1), axis=st.none() if OLD else st.none() | AXES),
    "index_select": call(X, whole(3, 4), axis=AXES),
    "sum": reducing(ANY, dtype=OR_NO_DTYPE),
    "mean": reducing(dtype=OR_NO_DTYPE),
    **{name: reducing(ANY) for name in ("max", "min", "amax", "amin", "any")},
    **{name: reducing(ANY, dtype=DTYPES) for name in ("argmax", "argmin")},
    "var": reducing(unbiased=flags, correction=some([0, 1, 2])),
    "std": reducing(unbiased=flags),
    **{
        name: reducing(X | real(4, 5), p=some([None, "fro", 1, 2, 3, "nuc"]))
        for name in ("norm", "linalg.norm")
    },
    "logsumexp": reducing(),
    "matmul": call(
        *[real(2, 4, 4) | real(4, 4, seed=1) | real(4)] * 2, transpose_x=flags, transpose_y=flags
    ),
    "softmax": call(X | real(3, 4), dim=st.none() | AXES, dtype=OR_NO_DTYPE),
    **{name: call(ANY, axis=AXES, descending=flags) for name in ("sort", "argsort")},
    "topk": call(X, st.integers(1, 4), axis=st.none() | AXES, largest=flags, sorted=flags),
    "cumsum": call(ANY, axis=st.none() | AXES, dtype=OR_NO_DTYPE),
    "prod": reducing(Y | Y.map(lambda y: y.detach().round())),
    "all": reducing(MASK),
    **{
        name: call(ANY, Y | whole(4, 3, 4, 5).map(lambda y: -1 - y))
        for name in ("remainder", "floor_divide")
    },
    "nan_to_num": call(X | X.map(lambda x: x.detach().floor().log()), nan=floats, neginf=floats),
    "roll": call(X, some([1, -2, 7, [1, 2]]), axis=st.none() | AXES | some([[0, 2]])),
    "repeat_interleave": call(X, st.integers(1, 3), axis=st.none() | AXES),
    **{name: call(ANY, diagonal=st.integers(-2, 2)) for name in ("tril", "triu")},
    "moveaxis": call(X, AXES, AXES),
    "cdist": call(X, real(3, 2, 5, seed=4), p=some([1, 2.0])),
    "einsum": call(
        some(["abc,abc", "abc,dbc->da", "abc,abd->adc", "...c,...c->...", "abc,dec->b", "abc,abd"]),
        X,
        Y,
    ),
}

_FUNCTIONAL = {
    "leaky_relu": call(X, negative_slope=floats),
    "prelu": call(real(2, 3, 3, 3), real(3) | real(1), data_format=LAYOUTS),
    "elu": call(X, alpha=floats),
    "selu": call(X, scale=floats, alpha=floats),
    "gelu": call(X, approximate=flags | some(["none", "tanh"])),
    "silu": call(X, inplace=flags),
    "softplus": call(X, beta=floats, threshold=floats),
    "hardtanh": call(X, min=floats, max=floats),
    "hardsigmoid": call(X, slope=floats, offset=floats),
    "embedding": call(
        whole(4, 2, 3), real(4, 5), padding_idx=some([None, 0, -1]), max_norm=some([None, 0.5])
    ),
    "one_hot": call(whole(3, 4), num_classes=some([-1, 3, 5])),
    "linear": call(X, real(5, 2), bias=st.none() | real(2)),
    "conv2d": call(
        IMAGES | real(2, 5, 6, 3),
        real(4, 3, 2, 3) | real(3, 1, 3, 3),
        bias=st.none() | real(4),
        stride=PAIRS,
        padding=PADDINGS,
        dilation=some([1, 2, (1, 2)]),
        groups=some([1, 1, 3]),
        data_format=LAYOUTS,
    ),
    "max_pool2d": pooling(return_mask=flags),
    "avg_pool2d": pooling(exclusive=flags, divisor_override=some([None, None, 2])),
    "adaptive_avg_pool2d": call(IMAGES, PAIRS | some([8, (None, 2)]), data_format=LAYOUTS),
    "adaptive_max_pool2d": call(IMAGES, PAIRS | some([8, (None, 2)]), return_mask=flags),
    "celu": call(X, alpha=floats),
    "glu": call(X, axis=some([1, -2])),
    "cosine_similarity": call(X, Y, axis=AXES),
    "bilinear": call(real(3, 4), real(3, 5), real(2, 4, 5), bias=st.none() | real(1, 2)),
    "conv1d": call(X, real(6, 4, 2) | real(6, 2, 3), **CONVOLUTION),
    "conv3d": call(real(2, 4, 5, 4, 5), real(6, 4, 2, 1, 2) | real(4, 2, 3, 2, 2), **CONVOLUTION),
    "conv2d_transpose": call(
        real(2, 4, 3, 4), real(4, 3, 3, 2), output_padding=some([0, 1]), **CONVOLUTION
    ),
    **{
        f"{kind}_pool1d": call(
            X, st.integers(2, 3), stride=some([None, 1, 2]), padding=some([0, 1]), ceil_mode=flags
        )
        for kind in ("max", "avg")
    },
    "instance_norm": call(IMAGES, weight=real(3), bias=real(3, seed=1), eps=some([1e-5, 0.1])),
    "interpolate": st.tuples(
        st.tuples(IMAGES),
        st.fixed_dictionaries(
            {"size": some([[3, 4], [12, 7], [5, 13]])},
            optional={"mode": some(["nearest", "bilinear"]), "align_corners": flags},
        )
        | st.fixed_dictionaries({"scale_factor": some([2, 0.5, 1.5])}),
    ),
    "kl_div": call(X, positive(3, 4, 5) | Y, reduction=REDUCTIONS | some(["batchmean"])),
    "nll_loss": call(real(3, 4), whole(4, 3), reduction=REDUCTIONS, ignore_index=some([-100, 1])),
    "binary_cross_entropy_with_logits": call(
        X, MASK.map(lambda mask: mask.astype("float32") * 0.9), reduction=REDUCTIONS
    ),
    "pad": call(
        IMAGES | X,
        some([[1, 0, 2, 1], [0, 1, 0, 0], [1, 2], [0, 0, 1, 0, 0, 2, 1, 1]]),
        mode=some(["constant", "reflect", "replicate", "circular"]),
        value=floats,
        data_format=LAYOUTS,
        pad_from_left_axis=flags,
    ),
    **{name: call(ANY, axis=AXES, dtype=OR_NO_DTYPE) for name in ("softmax", "log_softmax")},
    "layer_norm": call(
        X,
        some([5, [5], [4, 5]]),
        weight=st.none() | real(5),
        bias=st.none() | real(5, seed=1),
        epsilon=some([1e-5, 0.5]),
    ),
    "batch_norm": call(
        real(2, 3, 3, 3),
        positive(3),
        positive(3),
        weight=real(3),
        bias=real(3, seed=1),
        training=st.just(False),  # for the other mode, see test_python.py
        momentum=floats,
        epsilon=some([1e-5, 1e-3]),
        data_format=LAYOUTS,
        use_global_stats=st.none() | flags,
    ),
    "normalize": call(X, p=some([1, 2, 3]), axis=AXES, epsilon=some([1e-12, 5.0])),
    **{name: call(X, Y | real(5), reduction=REDUCTIONS) for name in ("mse_loss", "l1_loss")},
    "smooth_l1_loss": call(X, Y, reduction=REDUCTIONS, delta=some([0.5, 1.0, 3.0]), is_huber=flags),
    "cross_entropy": call(
        X,
        whole(4, 3, 4) | whole(4, 3, 4, 1),
        reduction=REDUCTIONS,
        weight=st.none() | positive(5),
        ignore_index=some([-100, -1, 2]),
        axis=some([-1, 2, 1]),
        use_softmax=flags,
        label_smoothing=some([0.0, 0.2]),
    )
    | st.tuples(
        st.tuples(X, positive(3, 4, 5) | Y),
        st.fixed_dictionaries({"soft_label": flags, "reduction": REDUCTIONS}),
    ),
}
CALLS |= {f"nn.functional.{name}": calls for name, calls in _FUNCTIONAL.items()}
