"""Hooks are written for single steps with one action each. Stand-ins show other models that way."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class StandIn:
    """Takes the calls of a network, and passes on whatever else a hook asks of it."""

    stands_for: Any = None  # so that a copy in the making does not look for it without end

    def __init__(self, network: Any) -> None:
        self.stands_for = network

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stands_for, name)

    def forward(self, obs: Any) -> Any:
        raise NotImplementedError

    def __call__(self, obs: Any) -> Any:
        return self.forward(obs)


@contextmanager
def standing_in(alg: Any, **models: Any) -> Iterator[None]:
    """Those are the algorithm's attributes for the block."""
    before = {name: vars(alg)[name] for name in models}
    vars(alg).update(models)
    try:
        yield
    finally:
        vars(alg).update(before)
