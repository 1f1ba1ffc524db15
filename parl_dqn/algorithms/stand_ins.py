"""Hooks are written for single steps with one action each. Stand-ins show other models that way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from parl_dqn.compiler.frontend.guards import MISSING
from parl_dqn.compiler.frontend.tracer import Manager, Tracer, rule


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


@rule(standing_in)
def _standing_in(t: Tracer, alg: Any, **models: Any) -> Manager:
    def enter() -> Callable[[], None]:
        before = t.overrides
        t.overrides = before | {(id(alg), name): model for name, model in models.items()}
        return lambda: setattr(t, "overrides", before)

    return Manager(enter)


@rule(StandIn.__getattr__)
def _passed_on(t: Tracer, stand_in: StandIn, name: str) -> Any:
    """Traced as it is written, an attribute that is absent would end the trace."""
    found = t.attribute(stand_in.stands_for, name, stand_in)
    return MISSING if found is stand_in else found
