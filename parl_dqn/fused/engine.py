"""An online network, its target and its optimizer, fused together."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numba
import paddle

from parl_dqn._common.errors import InputError
from parl_dqn.fused.adam import FusedAdam
from parl_dqn.fused.layers import Unsupported
from parl_dqn.fused.network import FusedNetwork
from parl_dqn.fused.plan import Plan, buffer
from parl_dqn.fused.plan_kernels import BLEND

__all__ = ["Engine", "Unsupported"]


class Engine:
    """Holds raw addresses, so it must be dropped as soon as a Watch sees a change."""

    def __init__(
        self, model: paddle.nn.Layer, target: paddle.nn.Layer, optimizer: paddle.optimizer.Optimizer
    ) -> None:
        if numba.config.DISABLE_JIT:
            raise Unsupported("Numba is switched off")
        self.online, self.target = FusedNetwork(model), FusedNetwork(target)
        shapes = [
            (len(side.layout.streams), side.layout.atoms, [p.shape for p in side.parameters])
            for side in (self.online, self.target)
        ]
        if shapes[0] != shapes[1] or model is target:
            raise Unsupported("the target network is not a copy of the online one")
        self.adam = FusedAdam(optimizer, self.online)
        self.serving_hooks = False
        self._shares = buffer(2)
        self._blend = Plan()
        for old, new in zip(self.target.weights, self.online.weights):
            self._blend.elementwise(BLEND, old, new, shared=(self._shares,), wait=False)

    def sync(self, decay: float) -> None:
        if decay:
            self._shares[:] = decay, 1 - decay
            self._blend.run()
        else:
            for old, new in zip(self.target.weights, self.online.weights):
                old[:] = new

    @contextmanager
    def serve_hooks(self) -> Iterator[None]:
        """Makes a hook's own calls of either model run fused, unless they need gradients."""
        networks = self.online, self.target
        self.serving_hooks = True
        try:
            for network in networks:
                vars(network.model)["forward"] = partial(_forward, network)
            yield
        finally:
            for network in networks:
                vars(network.model).pop("forward", None)
            self.serving_hooks = False
        if any(network.has_moved() for network in networks):
            raise InputError(
                "a hook moved a weight's memory in the middle of an update; use backend='paddle'"
            )


def _forward(network: FusedNetwork, obs: Any) -> paddle.Tensor:
    model = network.model
    if (
        paddle.is_grad_enabled()
        or not isinstance(obs, paddle.Tensor)
        or tuple(obs.shape[1:]) != network.layout.obs_shape
        or not obs.shape[0]
        or network.has_moved()
    ):
        return type(model).forward(model, obs)
    return paddle.Tensor(network.forward(obs.numpy()))
