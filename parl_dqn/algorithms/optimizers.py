"""Building an algorithm's optimizer, and moving its learning rate."""

from typing import Any

import paddle
from paddle.optimizer.lr import LRScheduler, ReduceOnPlateau

from parl_dqn._common.errors import (
    InputError,
    number_in,
    one_of,
    positive_number,
    whole_number,
)
from parl_dqn._paddle.private import scheduler_of


def build_optimizer(
    choice: Any, model: paddle.nn.Layer, lr: float | LRScheduler, adam_epsilon: float
) -> paddle.optimizer.Optimizer:
    """From None (Adam), "adam", "rmsprop", a Paddle optimizer class, or a ready optimizer."""
    parameters = model.parameters()
    if not parameters:
        raise InputError(f"{type(model).__name__} has no parameters to train")
    if isinstance(choice, paddle.optimizer.Optimizer):
        return choice
    if not isinstance(lr, LRScheduler):
        lr = number_in("lr", lr, 0)
    if callable(choice):
        return choice(learning_rate=lr, parameters=parameters)
    if one_of("optimizer", choice or "adam", ("adam", "rmsprop")) == "adam":
        epsilon = positive_number("adam_epsilon", adam_epsilon)
        return paddle.optimizer.Adam(lr, epsilon=epsilon, parameters=parameters)
    # The Nature paper's form. Its epsilon of 0.01 went with a loss summed over 32 samples.
    return paddle.optimizer.RMSProp(
        lr, rho=0.95, epsilon=0.01 / 32**2, centered=True, parameters=parameters
    )


def require_steppable(scheduler: object) -> None:
    if isinstance(scheduler, ReduceOnPlateau):
        raise InputError(
            "ReduceOnPlateau needs a score for each step, and an update has none worth following; "
            "give lr a number, and lower it from a callback with alg.optimizer.set_lr"
        )


class CurrentRate:
    """`alg.lr`. Unlike a property, it gives way to an attribute that a subclass has set."""

    def __get__(self, alg: Any, kind: type) -> Any:
        return self if alg is None else alg.optimizer.get_lr()


class LearningRate:
    """Advances the rate once an update: a Paddle scheduler's, or in a line from `lr` to `lr_end`.

    A rate set by hand with `optimizer.set_lr` ends the line.
    """

    def __init__(
        self, optimizer: paddle.optimizer.Optimizer, end: float | None, updates: int | None
    ) -> None:
        if (end is None) != (updates is None):
            raise InputError("lr_end and lr_decay_updates go together; give both or neither")
        if end is not None and scheduler_of(optimizer) is not None:
            raise InputError("give either a scheduler or lr_end, not both")
        self._start = optimizer.get_lr()
        self._end = self._start if end is None else number_in("lr_end", end, 0)
        self._updates = 0 if updates is None else whole_number("lr_decay_updates", updates)
        self._done = 0

    def advance(self, optimizer: paddle.optimizer.Optimizer) -> None:
        if (scheduler := scheduler_of(optimizer)) is not None:
            require_steppable(scheduler)
            scheduler.step()
        elif self._done < self._updates and optimizer.get_lr() == self._rate():
            self._done += 1
            optimizer.set_lr(self._rate())

    def state_dict(self) -> dict[str, Any]:
        return {
            "start": self._start,
            "end": self._end,
            "updates": self._updates,
            "done": self._done,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._start, self._end = state["start"], state["end"]
        self._updates, self._done = state["updates"], state["done"]

    def _rate(self) -> float:
        fraction = self._done / self._updates
        return (1 - fraction) * self._start + fraction * self._end
