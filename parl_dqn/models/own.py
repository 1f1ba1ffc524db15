"""Giving a user's own model one of our heads, in place of its output layer."""

from typing import Any

import paddle
from paddle import nn

from parl_dqn._common.errors import InputError
from parl_dqn.core.registration import require_registered
from parl_dqn.models.network import Network
from parl_dqn.models.noisy import NoisyLinear


class _Features:
    """What the output layer was given. It is no tensor, so no later op can pass unnoticed."""

    def __init__(self, tensor: paddle.Tensor) -> None:
        self.tensor = tensor


class _Cut(nn.Layer):
    def forward(self, features: paddle.Tensor) -> _Features:
        return _Features(features)


class Body(nn.Layer):
    """A model up to its output layer. `purpose` is for the error."""

    def __init__(self, model: nn.Layer, purpose: str) -> None:
        super().__init__()
        self.model, self.purpose = model, purpose

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        try:
            features = self.model(obs)
        except (AttributeError, TypeError, ValueError) as error:
            if _Features.__name__ not in str(error):
                raise
            raise _misfit(self.model, self.purpose) from error
        if not isinstance(features, _Features) or len(features.tensor.shape) != 2:
            raise _misfit(self.model, self.purpose)
        return features.tensor


def with_our_head(model: nn.Layer, purpose: str, **head: Any) -> Network:
    """Takes over the layers of `model`. `head` has MLP's `noisy`, `atoms` and `cosines`.

    Where those ask for nothing new, the model's own output layer is the head.
    """
    require_registered(model)
    places = [
        (parent, name, layer)
        for parent in model.sublayers(include_self=True)
        for name, layer in parent.named_children()
    ]
    linear = [layer for layer in model.sublayers(include_self=True) if _is_linear(layer)]
    if not linear:
        raise _misfit(model, purpose)
    last = linear[-1]
    for parent, name, _ in (place for place in places if place[2] is last):
        parent.add_sublayer(name, _Cut())
    body = [] if last is model else [Body(model, purpose)]
    (features, actions), noisy = last.weight.shape, isinstance(last, NoisyLinear)
    network = Network(None, actions, body, features, (), **{"noisy": noisy, **head})
    if network.noisy == noisy and not network.atoms:
        network.head = nn.Sequential(last)
    return network


def _is_linear(layer: nn.Layer) -> bool:
    return isinstance(layer, nn.Linear | NoisyLinear)


def _misfit(model: nn.Layer, purpose: str) -> InputError:
    return InputError(
        f"for {purpose}, {type(model).__name__}.forward must return, unchanged, the [B, actions] "
        "of the last Linear layer that the model makes; or else build that head into the model"
    )
