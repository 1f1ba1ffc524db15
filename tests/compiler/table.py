"""Uses of every op. Each takes two [N, C, H, W] tensors, and most give such a tensor back."""

import numpy as np
import paddle
import paddle.nn.functional as F


def rows(x):
    return x.reshape([x.shape[0], -1])


def pos(x):
    return x.abs() + 0.5


def choice(x):
    return rows(x).argmax(axis=1)


def filters(y, channels, *kernel):
    """[3, channels, *kernel], made of `y`."""
    count = 3 * channels * kernel[0] * kernel[1]
    values = y.flatten().tile([count // y.size + 1])[:count]
    return values.reshape([3, channels, *kernel]) * 0.3


# Up to 3.0, Paddle has wrong gradients for amax over one element, and for gather on a later axis.

# They keep the shape, and are smooth enough to be chained at random.
CHAINED = {
    "add": lambda x, y: paddle.add(x, y[:1]) + 1,
    "subtract": lambda x, y: 2 - paddle.subtract(x, y[:, :1]),
    "multiply": lambda x, y: paddle.multiply(x, y[..., :1]) * 0.5,
    "divide": lambda x, y: paddle.divide(x, pos(y)) / 2 + 1 / pos(y),
    "maximum": lambda x, y: paddle.maximum(x, y + 0.37) + paddle.minimum(y, x - 0.11),
    "powers": lambda x, y: (
        x**2 - y.pow(3) * 0.1 + pos(x) ** 0.5 + pos(x) ** y.tanh() + 2 ** x.tanh()
    ),
    "roots": lambda x, y: pos(x).sqrt() + pos(y).rsqrt() + pos(x).reciprocal() + x.square(),
    "logs": lambda x, y: pos(x).log() + pos(y).log2() + x.abs().log1p() + y.tanh().exp(),
    "waves": lambda x, y: x.sin() * y.cos() + x.erf() + y.neg(),
    "scale": lambda x, y: x.scale(2, 1) + paddle.scale(y, 0.5, 1.0, False) + x.lerp(y, 0.3),
    "add_n": lambda x, y: paddle.add_n([x, y.clone(), paddle.assign(x)]),
    "clip": lambda x, y: x.clip(-0.43, 0.71) + y.clip(min=0.13) + paddle.clip(x, max=0.29),
    "where": lambda x, y: (
        paddle.where((x > 0.17) & ~(y <= 0.23), x, y) * (y < 1.01).astype(x.dtype)
    ),
    "masked_fill": lambda x, y: x.masked_fill((y >= 0.31) | (x < -1.03), -2.0),
    "detach": lambda x, y: x.detach() * y + x,
    "relu": lambda x, y: F.relu(x + 0.01),
    "leaky_relu": lambda x, y: F.leaky_relu(x + 0.01, 0.2) + F.prelu(x + 0.01, y[0, :, 0, 0]),
    "elu": lambda x, y: F.elu(x + 0.01, 0.7) + F.selu(y + 0.01),
    "gelu": lambda x, y: F.gelu(x) + F.gelu(y, approximate=True),
    "sigmoid": lambda x, y: F.sigmoid(x) + F.tanh(y) + F.silu(x) + F.swish(y) + x.sigmoid(),
    "soft": lambda x, y: F.softplus(x, 2, 3) + F.log_sigmoid(y) + F.mish(x) + F.softsign(y),
    "hard": lambda x, y: F.hardtanh(x * 0.93) + F.relu6(4 * y + 0.1) + F.hardswish(x * 0.97),
    "hardsigmoid": lambda x, y: F.hardsigmoid(x * 1.9) + F.dropout(y, training=False),
    "softmax": lambda x, y: F.softmax(x) + F.softmax(y, 1) + F.log_softmax(x, axis=2),
    "layer_norm": lambda x, y: F.layer_norm(x, x.shape[1:], y[0].flatten(), y[-1].flatten(), 1e-3),
    "normalize": lambda x, y: (
        F.normalize(x + 3, axis=-1) + x.norm(2, 1, True) + y.norm(1, -1, True)
    ),
    "sum": lambda x, y: x + y.sum([0, 2], keepdim=True) * 0.1 - x.mean(1, True) + y.mean(),
    "extremes": lambda x, y: x - y.max(-1, keepdim=True) + y.amin([0, 2], True) + y.min() * 0.5,
    "logsumexp": lambda x, y: x - paddle.logsumexp(y, 2, True) + y.amax(3, True),
    "transpose": lambda x, y: x.transpose([3, 1, 0, 2]).reshape(x.shape) + y.T.tanh().T,
    "flip": lambda x, y: (
        x.flip([1, 3]) @ y[:1, :1, :1].T[:, :, 0, 0] + y.flip(-1) * x.flip(0).sum(3, keepdim=True)
    ),
    "concat": lambda x, y: paddle.concat([x, y], 2)[:, :, ::2] + paddle.stack([x, y], 1).mean(1),
    "split": lambda x, y: paddle.concat(x.split([1, -1], 3)[::-1], 3) * y,
    "unbind": lambda x, y: paddle.stack(x.unbind(2)[::-1], 2) + y[0, None, ..., -1:].expand_as(x),
    "matmul": lambda x, y: x @ paddle.matmul(y, y, transpose_x=True) * 0.1,
    "linear": lambda x, y: F.relu(F.linear(x, y[0, 0].t() @ y[0, 0] * 0.2, y[0, 0, 0] + 0.01)),
    "conv": lambda x, y: x + F.conv2d(x, filters(y, x.shape[1], 3, 3), padding=1).mean(1, True),
    "avg_pool": lambda x, y: F.avg_pool2d(x, 3, 1, 1) * y,
    "max_pool": lambda x, y: x + F.max_pool2d(y, 3, 1, 1),
}


def with_items(x, y):
    if paddle.__version__ < "3.1":  # there, an assignment by tensors has wrong gradients
        x, y = x.detach(), y.detach()
    x = x * 1
    x[:, :, 1:] = y[:, :, :1]
    x[paddle.arange(len(x)), 0, y.argmax(2)[:, 0, 0], 1] = y[:, 0, 0, 0]
    x[y > 1] = 2.0
    return x


def not_finite(x, y):
    z = x.detach().log() / y.detach().floor()
    return paddle.stack([z.isnan(), z.isinf(), z.isfinite()])


OTHERS = {
    "items": with_items,
    "indices": lambda x, y: x[:, :, [2, 0, 2]][..., ::-2] + y[:, :, [1, 0, 0]][..., 2:3],
    "selection": lambda x, y: x[y > -9].mean() + y[x[..., 0] > -0.5].sum(),
    "angles": lambda x, y: paddle.atan2(x, y) + pos(x).log10() + y.tanh().expm1() + x,
    "rounding": lambda x, y: ((x.detach() * 4).floor() / 2).round() + y.detach() % -0.7 + x,
    "whole division": lambda x, y: (x.argmax(1) - 5) // 3 + (y.argmax(1) - 5) % 3,
    "not finite": not_finite,
    "sizes": lambda x, y: x.reshape([paddle.shape(x)[0] * paddle.shape(x)[1], -1]) * int(y.numel()),
    "diag": lambda x, y: (
        paddle.diag(x[0, 0]) * paddle.mv(paddle.diag(y[0, 0, 0]), x[0, 0, 0]).sum()
    ),
    "einsum": lambda x, y: paddle.einsum("cij,nckj,nckl->ncl", x[0], y, x) * 0.01,
    "1-D": lambda x, y: F.adaptive_max_pool1d(x[0], 2) + F.adaptive_avg_pool1d(y[0], 2),
    "steps": lambda x, y: (x * 3).floor() + y.ceil() + x.sign() + y,
    "casts": lambda x, y: (
        (x.detach() * 3).astype("int64") * 2 - paddle.cast(y > 0, "int64").clip(0, 1)
    ),
    "counts": lambda x, y: (x > 0).sum(axis=1) + (y.argmin(1) == x.argmax(1)).astype("int64"),
    "bools": lambda x, y: paddle.logical_or(x.sign() != y.sign(), (y > 1).any(-1, True)),
    "comparisons": lambda x, y: paddle.logical_and(x.less_than(y), y.greater_equal(x * 2)),
    "argmax": lambda x, y: F.relu(x).argmax(2, keepdim=True) + y.argmax(),
    "spread": lambda x, y: x.var(-1) + y.std([2, 3], unbiased=False, keepdim=True).squeeze(3),
    "norm": lambda x, y: paddle.norm(x) + paddle.linalg.norm(rows(y), axis=1),
    "squeeze": lambda x, y: x[:1].unsqueeze([0, -1]).squeeze().flatten(0, -1),
    "slice": lambda x, y: paddle.slice(x, [2, 3], [1, -2], [99, 99]) + y[:, :, 1:, -2:],
    "chunk": lambda x, y: paddle.concat([x, y]).chunk(2)[1] * sum(paddle.unstack(x)),
    "expand": lambda x, y: x[:1].expand([3, -1, -1, -1]) + y[0].broadcast_to([3, *y.shape[1:]]),
    "index_sample": lambda x, y: paddle.index_sample(rows(x), choice(y).unsqueeze(1).tile([1, 2])),
    "take_along": lambda x, y: paddle.take_along_axis(x, y.argmax(2, True)[..., :1], 2),
    "put_along": lambda x, y: paddle.put_along_axis(y, (x > 0).astype("int64"), x, 3, "add"),
    "gather": lambda x, y: paddle.gather(rows(x).T, choice(y)) + rows(y).index_select(choice(x), 1),
    "gather_nd": lambda x, y: rows(x).gather_nd(
        paddle.stack([paddle.arange(len(x)), choice(y)], 1)
    ),
    "tensor index": lambda x, y: rows(x)[paddle.arange(len(x)), choice(y)] + rows(x)[:, choice(y)],
    "embedding": lambda x, y: F.embedding(choice(y), rows(x).T),
    "one_hot": lambda x, y: F.one_hot(choice(y), x[0].size) * rows(x),
    "vectors": lambda x, y: paddle.dot(rows(x), rows(y)) + rows(x) @ y[0].flatten(),
    "vector first": lambda x, y: x[0, 0, :, 0] @ y + paddle.outer(x[0, 0, 0], y[0, 0, 0]).sum(0),
    "bmm": lambda x, y: paddle.bmm(x[0], y[0].transpose([0, 2, 1])) + paddle.mm(x[0, 0], y[0, 0].T),
    "broadcast product": lambda x, y: (
        paddle.matmul(x[0, 0], y, False, True) + x[:1] @ y[:, :1].transpose([0, 1, 3, 2])
    ),
    "made": lambda x, y: x * paddle.ones([1]) + paddle.zeros_like(y) + paddle.full([1], 2.0),
    "more made": lambda x, y: paddle.ones_like(x) * paddle.full_like(y, 3) + paddle.zeros([1]) + x,
    "ranges": lambda x, y: x * paddle.linspace(-1, 2, x.shape[3]) @ paddle.eye(x.shape[3], 2),
    "to_tensor": lambda x, y: x * paddle.to_tensor([2.0]) + paddle.to_tensor(np.ones(1), "float32"),
    "mse": lambda x, y: F.mse_loss(x, y) + F.l1_loss(x, y, "sum") + F.square_error_cost(x, y),
    "huber": lambda x, y: F.smooth_l1_loss(x, y, "none", 0.7),
    "cross_entropy": lambda x, y: F.cross_entropy(rows(x), choice(y), reduction="none"),
    "soft labels": lambda x, y: F.cross_entropy(
        rows(x), F.softmax(rows(y)).detach(), soft_label=True
    ),
    "low logits": lambda x, y: F.log_softmax(x * 100),
    "batch_norm": lambda x, y: F.batch_norm(
        x, *(pos(y[0, :, 0, i]).detach() for i in (0, 1, 0, 1))
    ),
    "strided conv": lambda x, y: F.conv2d(x, filters(y, x.shape[1], 3, 2), y.flatten()[:3], (2, 3)),
    "same conv": lambda x, y: F.conv2d(x, filters(y, x.shape[1], 4, 3), None, 2, "SAME"),
    "dilated conv": lambda x, y: F.conv2d(
        x, filters(y, x.shape[1], 2, 2), None, 1, [0, 1, 2, 1], 2
    ),
    "NHWC conv": lambda x, y: F.conv2d(x, filters(y, x.shape[3], 1, 2), data_format="NHWC"),
    "pad": lambda x, y: F.pad(x, [1, 0, 2, 1], value=1.5),
    "max_pool ceil": lambda x, y: F.max_pool2d(x, (3, 2), 2, ceil_mode=True),
    "max_pool same": lambda x, y: F.max_pool2d(x, 3, 2, "SAME"),
    "avg_pool forms": lambda x, y: F.avg_pool2d(x, 3, 2, 1, exclusive=False),
    "avg_pool ceil": lambda x, y: F.avg_pool2d(x, 2, ceil_mode=True),
    "adaptive": lambda x, y: F.adaptive_avg_pool2d(x, (3, 2)) + F.adaptive_max_pool2d(y, (3, 2)),
    "global": lambda x, y: F.adaptive_avg_pool2d(x, 1) + F.adaptive_max_pool2d(y, 1),
}
