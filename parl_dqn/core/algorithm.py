"""The base class of learning rules."""

import copy
from collections.abc import Mapping
from types import FunctionType
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.means import Means, mean_to_log
from parl_dqn._paddle.private import make_picklable, parameters_of, rate_cache_of
from parl_dqn.core.compiling import SLOT, compiled_learn, compiled_predict
from parl_dqn.core.model import get_weights, set_weights


class Algorithm:
    """Owns a model, its loss and its updates. It never sees an environment or a memory.

    As in PARL, a subclass need not call `super().__init__()`.

    Args:
        model: The network that it trains.
    """

    __slots__ = "__dict__", "__weakref__", SLOT  # the last is then never saved or copied
    model: Any
    wanted_backend = "auto"  # or "paddle", to leave its methods as they are written
    logged_means: Means | None = None  # those of the agent that has it
    built_attributes: tuple[str, ...] = ("model", "logged_means", "wanted_backend")

    def __init__(self, model: paddle.nn.Layer | None = None) -> None:
        self.model = model

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, compiled in (("learn", compiled_learn), ("predict", compiled_predict)):
            method = vars(cls).get(name)
            if type(method) is FunctionType and not cls.__module__.startswith("parl_dqn."):
                setattr(cls, name, compiled(method))

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        """Makes one update from a batch and returns the loss."""
        raise NotImplementedError(f"{type(self).__name__} does not define learn")

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """The value of each action, [B, A]."""
        raise NotImplementedError(f"{type(self).__name__} does not define predict")

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        """Like `predict`, with whatever noise the algorithm explores by."""
        raise NotImplementedError(f"{type(self).__name__} does not define sample")

    def log(self, name: str, value: Any) -> None:
        """Adds a number to a run's metrics.csv.

        Args:
            name: The column.
            value: A number, or a tensor, whose mean is taken.
        """
        if (mean := mean_to_log(name, value)) is not None:
            self.add_to_log(name, mean)

    def add_to_log(self, name: str, mean: float) -> None:
        if self.logged_means is not None:
            self.logged_means.add(f"log:{name}", mean)

    def log_into(self, means: Means) -> None:
        self.logged_means = means

    def get_weights(self) -> dict[str, np.ndarray]:
        """The model's weights, as in PARL. A target network is not among them."""
        return get_weights(self.model)

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Loads the model's weights. A target network is left alone.

        Args:
            weights: What `get_weights` gave.
        """
        set_weights(self.model, weights)

    def __getstate__(self) -> dict[str, Any]:
        """Paddle pickles a parameter without its name, yet an optimizer finds moments by name."""
        optimizers = optimizers_of(self).values()
        for optimizer in optimizers:
            make_picklable(optimizer)
        weights = [(p, p.name, vars(p)) for each in optimizers for p in parameters_of(each)]
        return {**vars(self), "named parameters": weights}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for parameter, name, attributes in vars(self).pop("named parameters", ()):
            parameter.name = name
            vars(parameter).update(attributes)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Algorithm":
        """A copy that goes on learning as the original would, optimizer moments included."""
        optimizers = optimizers_of(self).values()
        for optimizer in optimizers:  # this cache cannot be copied, and Paddle refills it
            memo[id(rate_cache_of(optimizer))] = {}
        clone = memo[id(self)] = object.__new__(type(self))
        vars(clone).update(copy.deepcopy(vars(self), memo))
        for optimizer in optimizers:  # Paddle renames a copied parameter, yet finds moments by name
            for old, new in zip(parameters_of(optimizer), parameters_of(memo[id(optimizer)])):
                new.name = old.name
        return clone


def optimizers_of(algorithm: Any) -> dict[str, Any]:
    return {n: v for n, v in vars(algorithm).items() if isinstance(v, paddle.optimizer.Optimizer)}


def models_of(algorithm: Any) -> dict[str, paddle.nn.Layer]:
    """The attributes that are layers with weights, which leaves out loss layers."""
    return {
        name: value
        for name, value in vars(algorithm).items()
        if isinstance(value, paddle.nn.Layer) and value.state_dict()
    }
