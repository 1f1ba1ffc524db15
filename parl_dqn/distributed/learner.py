"""Ape-X (Horgan et al., 2018): a DQNAgent whose steps come from actors."""

from collections import deque
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from parl_dqn.agents.algorithm_state import acting_state
from parl_dqn.agents.dqn_agent import DQNAgent
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.distributed.cluster import connected
from parl_dqn.distributed.fleet import Fleet
from parl_dqn.distributed.frame_stream import Layout
from parl_dqn.env.collector import Policy

# An actor's next shipment names frames of its last, with the other actors' stored in between.
# It is fixed, so that a checkpoint fits any number of actors.
SHARED_WINDOW = 4096


@dataclass
class _Link:
    """All that lasts only as long as the actors do, and so is in no checkpoint."""

    stack: ExitStack = field(default_factory=ExitStack)
    depth: int = 0
    fleet: Fleet | None = None
    published_at: int | None = None  # in updates
    rows: deque[tuple[Any, ...]] = field(default_factory=deque)
    unrated: list[float] = field(default_factory=list)  # first priorities of the newest rows


class Learner(DQNAgent):
    """A step is a transition that it stores, so the cadence of updates holds exactly."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._link = _Link()

    def __enter__(self) -> "Learner":
        if not self._link.depth:
            with globals_untouched():
                self._link.stack.enter_context(
                    connected(self.settings.ray_address, self.settings.actors)
                )
        self._link.depth += 1
        return self

    def __exit__(self, *error: object) -> None:
        link = self._link
        link.depth -= 1
        try:
            self._rate_new_rows()
        finally:
            if not link.depth:
                self._link = _Link()
                link.stack.close()

    def learn(self) -> float:
        self._rate_new_rows()
        return super().learn()

    def _stepping(self) -> "Learner":
        return self

    def _take_step(self, policy: Policy) -> bool:
        link = self._link
        if not link.rows and not self._receive():
            return False
        obs, action, reward, next_obs, terminal, steps, mask, priority, episode = (
            link.rows.popleft()
        )
        self.memory.append(obs, action, reward, next_obs, terminal, steps=steps, next_mask=mask)
        if priority is not None:
            link.unrated.append(priority)
        self.steps += 1
        if episode is not None:
            self._end_episode(*episode)
        self._learn_if_due()
        return True

    def _receive(self) -> bool:
        link, updates = self._link, self._totals.updates
        if link.fleet is None:
            link.fleet = Fleet(self.settings, Layout.of(self.memory._storage), self.steps)
            link.stack.callback(link.fleet.close)
        # In either direction: loading a checkpoint takes the count back.
        if link.published_at is None or (
            abs(updates - link.published_at) >= self.settings.publish_every
        ):
            link.fleet.publish(acting_state(self.alg))
            link.published_at = updates
        received = link.fleet.receive(self.steps)
        if received is None:
            return False
        shipment, observations = received
        nothing = [None] * len(shipment.action)
        link.rows.extend(
            zip(
                observations[::2],
                shipment.action.tolist(),
                shipment.reward.tolist(),
                observations[1::2],
                shipment.terminal.tolist(),
                shipment.steps.tolist(),
                nothing if shipment.next_mask is None else shipment.next_mask,
                nothing if shipment.priority is None else shipment.priority.tolist(),
                map(shipment.episodes.get, range(len(nothing))),
            )
        )
        self._totals.decisions += shipment.decisions
        self._totals.best_q += shipment.best_q
        return True

    def _rate_new_rows(self) -> None:
        """Together, just before they can be drawn: one call costs as much as storing ten rows."""
        if errors := self._link.unrated:
            self._link.unrated, end = [], self.memory._end
            self.memory.update_priorities(np.arange(end - len(errors), end), errors)
