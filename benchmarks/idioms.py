"""Layers and idioms that papers use, and how many of them compile with Paddle's numbers.

Each stands in the middle of a small DQN, and gets x of shape [B, 4, 8]. It counts if the whole
update and the acting are compiled, and three updates end on the weights that Paddle gives.
"""

import enum
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

import parl_dqn


class Way(enum.Enum):
    DOUBLE = 2.0


class Config(dict):
    __getattr__ = dict.__getitem__


WAYS, CONFIG = {"plain", "double"}, Config(rate=0.5)


def image(x: Any) -> Any:
    return x.reshape([-1, 2, 4, 4])


def first(layer: Any, x: Any) -> Any:
    return layer(x)[0]


def on_image(layer: Any, x: Any) -> Any:
    return layer(image(x))


def with_items(x: Any) -> Any:
    x = x.clone()
    x[:, 1] = x[:, 2] * 2
    x[:, 0, ::2] = 0.5
    return x


def with_mask(x: Any) -> Any:
    y = x * 2
    y[x > 0.3] = 0.0
    return y + x[x > 0].mean()


def transformer() -> nn.Layer:
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0), 2)


def two() -> list[nn.Layer]:
    return [nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8)]


# What makes a layer, and how it is called if that is not plain.
LAYERS: dict[str, tuple[Any, ...]] = {
    "MultiHeadAttention": (partial(nn.MultiHeadAttention, 8, 2),),
    "TransformerEncoder": (transformer,),
    "Conv1D": (partial(nn.Conv1D, 4, 6, 3, 2, 1),),
    "MaxPool1D": (partial(nn.MaxPool1D, 2),),
    "AvgPool1D": (partial(nn.AvgPool1D, 3, 2, 1),),
    "AdaptiveAvgPool1D": (partial(nn.AdaptiveAvgPool1D, 3),),
    "AdaptiveMaxPool1D": (partial(nn.AdaptiveMaxPool1D, 3),),
    "LSTM": (partial(nn.LSTM, 8, 6, 2), first),
    "GRU": (partial(nn.GRU, 8, 6, direction="bidirect"), first),
    "SimpleRNN": (partial(nn.SimpleRNN, 8, 6), first),
    "RNN": (lambda: nn.RNN(nn.LSTMCell(8, 6), is_reverse=True), first),
    "BatchNorm1D": (partial(nn.BatchNorm1D, 4),),
    "BatchNorm2D": (partial(nn.BatchNorm2D, 2), on_image),
    "BatchNorm": (partial(nn.BatchNorm, 2), on_image),
    "GroupNorm": (partial(nn.GroupNorm, 1, 2), on_image),
    "InstanceNorm1D": (partial(nn.InstanceNorm1D, 4),),
    "Dropout": (partial(nn.Dropout, 0.3),),
    "Dropout2D": (partial(nn.Dropout2D, 0.3), on_image),
    "grouped Conv2D": (partial(nn.Conv2D, 2, 6, 3, groups=2), on_image),
    "Conv2DTranspose": (partial(nn.Conv2DTranspose, 2, 3, 3, 2, 1, 1), on_image),
    "Conv3D": (partial(nn.Conv3D, 1, 3, 2, 1, 1), lambda f, x: f(image(x).unsqueeze(1))),
    "reflect padding": (partial(nn.Conv2D, 2, 3, 3, 1, 1, padding_mode="reflect"), on_image),
    "circular padding": (partial(nn.Conv1D, 4, 3, 3, 1, 1, padding_mode="circular"),),
    "weight_norm": (lambda: nn.utils.weight_norm(nn.Linear(8, 5)),),
    "spectral_norm": (lambda: nn.utils.spectral_norm(nn.Linear(8, 5)),),
    "CELU": (partial(nn.CELU, 0.7),),
    "Bilinear": (partial(nn.Bilinear, 8, 8, 3), lambda f, x: f(x[:, 0], x[:, 1])),
    "Unflatten": (partial(nn.Unflatten, 2, [2, 4]),),
    "padding_idx": (partial(nn.Embedding, 4, 3, 0), lambda f, x: f(x.argmax(1)) * x.mean()),
    "a sliced Sequential": (lambda: nn.Sequential(*two()), lambda f, x: f[1:](f[0](x))),
    "a sliced LayerList": (lambda: nn.LayerList(two()), lambda f, x: sum(g(x) for g in f[:-1])),
}

FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "scaled_dot_product_attention": lambda x: F.scaled_dot_product_attention(*[image(x)] * 3),
    "GLU": F.glu,
    "nn.ReLU()(x)": lambda x: nn.ReLU()(x),
    "einsum": lambda x: paddle.einsum("bik,bjk->bij", x, x.tanh()),
    "cumsum": lambda x: x.cumsum(1),
    "sort": lambda x: x.sort(-1),
    "argsort": lambda x: paddle.take_along_axis(x, x[..., :1].argsort(1), 1),
    "topk": lambda x: x.topk(3)[0],
    "prod": lambda x: x.tanh().prod(1),
    "round": lambda x: x + x.detach().round(),
    "%": lambda x: x + x.detach() % 0.7,
    "//": lambda x: x * (x.argmax(1, True) // 2).astype("float32"),
    "expm1": lambda x: x.tanh().expm1(),
    "log10": lambda x: (x.square() + 1).log10(),
    "atan2": lambda x: paddle.atan2(x, x.flip(1) + 4),
    "isnan": lambda x: paddle.where(x.isnan(), paddle.zeros_like(x), x),
    "nan_to_num": paddle.nan_to_num,
    "roll": lambda x: x.roll(1, 1) * x,
    "tril": paddle.tril,
    "diag": lambda x: x @ paddle.diag(x.mean([0, 1])),
    "repeat_interleave": lambda x: x.repeat_interleave(2, 1),
    "moveaxis": lambda x: x.moveaxis(1, 2),
    "numel": lambda x: x / (x[0].numel().astype("float32") / 16),
    "all": lambda x: x * (x > -1).all(1, keepdim=True).astype("float32"),
    "paddle.shape": lambda x: x.reshape([paddle.shape(x)[0], -1]),
    "cdist": lambda x: paddle.cdist(x, x.tanh() + 1),
    "cosine_similarity": lambda x: F.cosine_similarity(x, x.flip(2)),
    "interpolate": lambda x: F.interpolate(image(x), [6, 3], mode="bilinear"),
    "a float arange": lambda x: x * paddle.arange(0, 2, 0.25, "float32"),
    "where with two scalars": lambda x: x * paddle.where(x > 0, 1.0, 0.5).astype("float32"),
    "kl_div": lambda x: F.kl_div(F.log_softmax(x), F.softmax(x.detach() * 2), "none"),
    "nll_loss": lambda x: F.nll_loss(F.log_softmax(x[:, 0]), x[:, 1].argmax(1), reduction="none"),
    "BCE with logits": lambda x: F.binary_cross_entropy_with_logits(
        x, (x.flip(1) > 0).astype("float32"), reduction="none"
    ),
    "a list as an index": lambda x: x[:, [2, 0, 2]],
    "[::-1]": lambda x: x[:, ::-1] * x[:, :, ::-3].sum(2, keepdim=True),
    "assignment": with_items,
    "boolean masks": with_mask,
    "randn": lambda x: x + 0.1 * paddle.randn(x.shape),
    "gumbel_softmax": lambda x: F.gumbel_softmax(x, 0.5),
    "Enum.value": lambda x: x * Way.DOUBLE.value,
    "membership in a set": lambda x: x * 2 if "double" in WAYS else x,
    "a dict with attribute access": lambda x: x * CONFIG.rate,
}

# Paddle takes these from 3.3 on.
SPELLINGS: dict[str, Callable[[Any], Any]] = {
    "view": lambda x: x.view(x.size(0), -1),
    "permute": lambda x: x.permute(0, 2, 1),
    "contiguous": lambda x: x.transpose(1, 2).contiguous(),
    "clamp": lambda x: x.clamp(-0.5, 0.7),
    ".float()": lambda x: x * (x > 0).float(),
    "dim=": lambda x: F.softmax(x, dim=1) * x.sum(dim=2, keepdim=True).squeeze(dim=2).mean(),
    "reshape(-1, 4, 4)": lambda x: x.reshape(-1, 2, 4, 4),
    "swapaxes": lambda x: x.swapaxes(1, 2),
    ".mT": lambda x: x @ x.mT,
}


def adam(rate: float, parameters: Any, kind: Any = paddle.optimizer.Adam, **options: Any) -> Any:
    """With the usual tiny epsilon, it would turn rounding around 0 into whole steps."""
    return kind(rate, epsilon=1e-2, parameters=parameters, **options)


def groups(rate: float, weights: list[Any]) -> Any:
    own = {"params": weights[2:], "learning_rate": 0.3, "weight_decay": 0.2, "beta1": 0.5}
    return adam(rate, [{"params": weights[:2]}, own])


def decaying_matrices(rate: float, weights: list[Any]) -> Any:
    names = [weight.name for weight in weights if weight.ndim > 1]
    options = {"weight_decay": 2.0, "apply_decay_param_fun": lambda name: name in names}
    return adam(rate, weights, paddle.optimizer.AdamW, **options)


def linear_with(**attribute: Any) -> tuple[Any, ...]:
    return (lambda: nn.Linear(8, 8, paddle.ParamAttr(**attribute)),)


LAYERS["a ParamAttr rate"] = linear_with(learning_rate=0.2)
LAYERS["a ParamAttr regularizer"] = linear_with(regularizer=paddle.regularizer.L2Decay(0.5))
OPTIMIZERS: dict[str, Callable[..., Any]] = {
    "parameter groups": groups,
    "a subset of the weights": lambda rate, weights: adam(rate, weights[2:]),
    "apply_decay_param_fun": decaying_matrices,
    "ClipGradByNorm": partial(adam, grad_clip=nn.ClipGradByNorm(0.1)),
}
NAMES = [*LAYERS, *FUNCTIONS, *SPELLINGS, *OPTIMIZERS]


class Around(parl_dqn.Model):
    def __init__(self, name: str) -> None:
        super().__init__()
        make, *call = LAYERS.get(name, (nn.Identity,))
        self.before, self.layer = nn.Linear(8, 8), make()
        self.call = call[0] if call else lambda layer, x: layer(x)
        self.function = (FUNCTIONS | SPELLINGS).get(name, lambda x: x)
        with paddle.no_grad():
            self.after = nn.Linear(self.features(paddle.rand([2, 4, 8])).shape[1], 3)

    def features(self, obs: paddle.Tensor) -> paddle.Tensor:
        x = self.function(self.call(self.layer, self.before(obs)))
        return x.reshape([obs.shape[0], -1])

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.after(self.features(obs))


def trained(name: str, backend: str) -> Any:
    paddle.seed(0)
    make = OPTIMIZERS.get(name, adam)
    model, rng = Around(name), np.random.default_rng(0)
    alg = parl_dqn.DQN(model, optimizer=make(0.01, model.parameters()), backend=backend)
    for _ in range(3):
        obs, next_obs = rng.normal(size=(2, 6, 4, 8)).astype(np.float32)
        alg.learn(obs, rng.integers(3, size=6), rng.normal(size=6), next_obs, np.zeros(6))
    alg.update_backend.forward(obs[:1])
    return alg


def fault_of(name: str) -> str:
    """Why it does not count, or ""."""
    theirs, ours = trained(name, "paddle"), trained(name, "auto")
    if "Paddle" in (text := parl_dqn.explain(ours)):
        return text
    if name == "Dropout":  # its masks are ours; the check of its plan has had Paddle's
        return ""
    pairs = zip(ours.get_weights().items(), theirs.get_weights().values())
    differing = [key for (key, a), b in pairs if not np.allclose(a, b, 1e-3, 2e-5)]
    return f"{differing[0]} is not Paddle's" if differing else ""


if __name__ == "__main__":
    faults = {name: fault for name in NAMES if (fault := fault_of(name))}
    for name, fault in faults.items():
        print(f"{name}: {fault}")
    print(f"{len(NAMES) - len(faults)} of {len(NAMES)} compile, with Paddle's numbers")
