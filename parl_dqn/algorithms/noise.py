"""The random stream behind noisy layers and quantile fractions."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import paddle

from parl_dqn.models.heads import FractionEmbedding
from parl_dqn.models.noisy import NoisyLinear

Result = TypeVar("Result")


def random_layers(model: paddle.nn.Layer) -> list[Any]:
    layers = model.sublayers(include_self=True)
    return [layer for layer in layers if isinstance(layer, NoisyLinear | FractionEmbedding)]


def is_noisy(model: Any) -> bool:
    layers = random_layers(model) if isinstance(model, paddle.nn.Layer) else []
    return any(isinstance(layer, NoisyLinear) for layer in layers)


class Noise:
    """Holds one draw for the length of a call, so every hook and either backend sees the same.

    Its seed comes from Paddle's stream, as the first weights do.
    """

    def __init__(self, alg: Any) -> None:
        self._alg = alg
        self._rng = np.random.default_rng(paddle.randint(0, 2**31 - 1, [4]).tolist())
        self._find_layers()

    def exploring(self, work: Callable[[Any], Result], given: Any) -> Result:
        """`work(given)` with fresh noise in the online network."""
        if self._alg.model is not self._model:
            self._find_layers()
        return self._drawn(self._noisy, work, given)

    def learning(self, work: Callable[[Any], Result], given: Any) -> Result:
        """`work(given)` with fresh noise and fractions, separately for each network."""
        if self._alg.model is not self._model or self._alg.target_model is not self._target:
            self._find_layers()
        return self._drawn(self._all, work, given)

    def state_dict(self) -> dict[str, Any]:
        return dict(self._rng.bit_generator.state)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state = state

    def _find_layers(self) -> None:
        self._model, self._target = self._alg.model, self._alg.target_model
        online = random_layers(self._model)
        self._noisy = [layer for layer in online if isinstance(layer, NoisyLinear)]
        self._all = online + ([] if self._target is self._model else random_layers(self._target))

    def _drawn(self, layers: list[Any], work: Callable[[Any], Result], given: Any) -> Result:
        try:
            for layer in layers:
                layer.draw(self._rng)
            return work(given)
        finally:
            for layer in layers:
                layer.rest()
