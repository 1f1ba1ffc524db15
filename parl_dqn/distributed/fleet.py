"""The learner's side of its actors: it asks them for shipments, and replaces those that fail."""

import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import ray

from parl_dqn import __version__
from parl_dqn._common.errors import ActorsFailed
from parl_dqn._common.failures import Failure
from parl_dqn.distributed.acting import Shipment
from parl_dqn.distributed.actor import Actor, recipe_for
from parl_dqn.distributed.cluster import cpus_an_actor
from parl_dqn.memory.storage import Storage
from parl_dqn.settings.schema import Settings

_ORDERS_AN_ACTOR = 2  # it works on one while the other travels; this is the only queue
_FAILURES_IN_A_ROW = 3
_STEPS_THAT_PROVE_HEALTH = 1000  # as does a whole episode
_SECONDS_TO_WAIT, _SECONDS_TO_CLOSE, _SECONDS_BEFORE_NOTICE = 0.2, 10, 120


@dataclass
class _Member:
    index: int
    handle: Any
    link: Storage
    failures: int  # of those before it in this place, since one was healthy
    orders: deque[Any] = field(default_factory=deque)
    published: Any = None  # the weights it was last sent
    steps: int = 0


class Fleet:
    """An actor collects a batch only when the learner asks for one, so it cannot run far ahead."""

    def __init__(self, settings: Settings, new_link: Callable[[], Storage], steps: int) -> None:
        self._settings, self._new_link = settings, new_link
        self._recipe = recipe_for(settings)
        self._seeds = np.random.default_rng([settings.seed, steps, 1])
        self._published: Any = None
        self._members = [self._start(index, failures=0) for index in range(settings.actors)]
        self._ready: deque[_Member] = deque()
        self._silent_waits = 0

    def publish(self, publication: dict[str, Any]) -> None:
        self._published = ray.put(publication)

    def receive(self, learner_steps: int) -> Shipment | None:
        """The next shipment, with its observations back in its rows; or None after a short wait."""
        if not self._ready:
            self._wait(learner_steps)
        if not self._ready:
            return None
        member = self._ready.popleft()
        try:
            result = ray.get(member.orders.popleft())
        except ray.exceptions.RayTaskError as error:  # such as a node without parl_dqn
            result = Failure(repr(error.cause), details=error.traceback_str)
        except ray.exceptions.RayError as error:
            result = Failure(
                f"its process or node was lost ({type(error).__name__})", details=str(error)
            )
        if isinstance(result, Failure):
            self._replace(member, result)
            return None
        self._order(member, learner_steps)
        member.steps += len(result.rows["action"])
        if result.rows["ended"].any() or member.steps >= _STEPS_THAT_PROVE_HEALTH:
            member.failures = 0
        obs, next_obs = member.link.receive(result.observations)
        envs = result.rows["env"] + member.index * self._settings.num_envs
        return result._replace(rows=result.rows | {"obs": obs, "next_obs": next_obs, "env": envs})

    def close(self) -> None:
        self._dismiss(self._members)

    def _wait(self, learner_steps: int) -> None:
        for member in self._members:
            self._order(member, learner_steps)
        # Everyone who is ready gets a turn, so that a slow learner hears from every epsilon.
        oldest = {member.orders[0]: member for member in self._members}
        ready = ray.wait(list(oldest), num_returns=len(oldest), timeout=0)[0]
        ready = ready or ray.wait(list(oldest), timeout=_SECONDS_TO_WAIT)[0]
        self._ready.extend(oldest[order] for order in ready)
        self._silent_waits = 0 if ready else self._silent_waits + 1
        if self._silent_waits == round(_SECONDS_BEFORE_NOTICE / _SECONDS_TO_WAIT):
            warnings.warn(
                f"no actor has sent anything for {_SECONDS_BEFORE_NOTICE} s; the cluster may have "
                "no free CPU, or the environment is stuck, or so slow that actor_batch should be "
                "lower",
                stacklevel=1,
            )

    def _order(self, member: _Member, learner_steps: int) -> None:
        while len(member.orders) < _ORDERS_AN_ACTOR:
            news = None if member.published is self._published else self._published
            member.orders.append(member.handle.collect.remote(learner_steps, news))
            member.published = self._published

    def _start(self, index: int, failures: int) -> _Member:
        cpus = cpus_an_actor(self._settings.actors)
        placed = ray.remote(Actor).options(num_cpus=cpus, scheduling_strategy="SPREAD")
        handle = placed.remote(__version__, self._recipe, index, int(self._seeds.integers(2**31)))
        return _Member(index, handle, self._new_link(), failures)

    def _replace(self, member: _Member, failure: Failure) -> None:
        self._dismiss([member])
        failures, name = member.failures + 1, f"actor {member.index}"
        if failures >= _FAILURES_IN_A_ROW:
            warnings.warn(f"{name} failed again:\n{failure.details.rstrip()}", stacklevel=1)
            raise ActorsFailed(f"{name} failed {failures} times in a row: {failure.cause}")
        self._members[member.index] = self._start(member.index, failures)
        when = f"after {member.steps:,} steps"
        warnings.warn(f"{name} failed {when}, and is replaced: {failure.cause}", stacklevel=1)

    def _dismiss(self, members: list[_Member]) -> None:
        try:
            for order in (order for member in members for order in member.orders):
                ray.cancel(order)
            closing = [member.handle.close.remote() for member in members if member.orders]
            ray.wait(closing, num_returns=len(closing), timeout=_SECONDS_TO_CLOSE)
        finally:
            for member in members:
                ray.kill(member.handle)
                member.orders.clear()
