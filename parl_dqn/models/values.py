"""The last step of a built-in network: from outputs near 1 to values of any size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle import nn

USUAL_GAMMA = 0.99


class ValueOutput(nn.Layer):
    """`out * scale + mean`, as in PopArt (van Hasselt et al., 2016).

    With `horizons`, it takes [B, A, K], which has a value for each of those discounts, and gives
    the column that `choice` marks; or that of `trial`, while `explores` is set.
    """

    def __init__(self, horizons: Sequence[float] = (), scales: bool = True) -> None:
        super().__init__()
        self.horizons, self.picks = tuple(horizons), bool(horizons)
        self.explores, self.scales = False, scales
        self.register_buffer("mean", paddle.zeros([len(horizons) or 1]))
        self.register_buffer("scale", paddle.ones([len(horizons) or 1]))
        if horizons:
            self.register_buffer("choice", paddle.zeros([len(horizons)]))
            self.register_buffer("trial", paddle.zeros([len(horizons)]), persistable=False)
            self.mark(self.choice, int(np.abs(np.subtract(horizons, USUAL_GAMMA)).argmin()))

    def forward(self, out: paddle.Tensor) -> paddle.Tensor:
        values = out * self.scale + self.mean
        if not self.picks:
            return values
        return (values * (self.trial if self.explores else self.choice)).sum(axis=-1)

    def chosen(self) -> int:
        return int(self.choice.numpy().argmax())

    def mark(self, buffer: paddle.Tensor, index: int) -> None:
        buffer.set_value(np.eye(len(self.horizons), dtype=np.float32)[index])

    def multiply(self, factor: float) -> None:
        for buffer in (self.mean, self.scale):
            buffer.set_value((buffer.numpy() * factor).astype(np.float32))


def rescale(head: Any, mean: np.ndarray, scale: np.ndarray) -> None:
    """Gives the values that mean and scale. The last layers change, so that no value does."""
    output, streams = head.value_output, head.streams()
    factor, shift = output.scale.numpy() / scale, (output.mean.numpy() - mean) / scale
    for stream in streams:
        for name, weight in stream[-1].named_parameters():
            by_horizon = weight.numpy().reshape(-1, len(factor)) * factor
            by_horizon += shift * (name == "bias" and stream is streams[0])
            weight.set_value(by_horizon.reshape(weight.shape).astype(np.float32))
    output.mean.set_value(mean.astype(np.float32))
    output.scale.set_value(scale.astype(np.float32))
