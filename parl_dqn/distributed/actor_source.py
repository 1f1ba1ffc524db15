"""Ape-X (Horgan et al., 2018): transitions from actors on Ray."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from parl_dqn.agents.algorithm_state import acting_state
from parl_dqn.agents.dqn_agent import loop_of
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.agents.policy import ExploringPolicy
from parl_dqn.distributed.acting import link_storage
from parl_dqn.distributed.cluster import connected
from parl_dqn.distributed.fleet import Fleet
from parl_dqn.env.spaces import ObservationEncoder
from parl_dqn.settings.schema import Settings
from parl_dqn.sources.queue import TransitionQueue
from parl_dqn.sources.source import Source

# An actor's next shipment names frames of its last, with the other actors' stored in between.
# It is fixed, so that a checkpoint fits any number of actors.
SHARED_WINDOW = 4096


class ActorSource(Source):
    """A step is a transition that it yields, so the cadence of updates holds exactly.

    The actors are in no checkpoint. `env` shows the spaces, and keeps its wrappers' statistics.
    """

    def __init__(self, settings: Settings, env: Any, encoder: ObservationEncoder) -> None:
        super().__init__(env, encoder)
        self._settings, self._stack, self._depth = settings, ExitStack(), 0
        self._fleet: Fleet | None = None
        self._published_at: int | None = None  # in updates

    def __enter__(self) -> None:
        if not self._depth:
            with globals_untouched():
                self._stack.enter_context(
                    connected(self._settings.ray_address, self._settings.actors)
                )
        self._depth += 1

    def __exit__(self, *error: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._fleet, self._published_at, self.queue = None, None, self.new_queue()
            self._stack.close()

    def new_queue(self) -> TransitionQueue:
        return TransitionQueue()  # without the columns of raw steps

    def advance(self, policy: ExploringPolicy) -> None:
        settings, steps, totals = self._settings, policy.owner.steps, policy.totals
        if self._fleet is None:
            self._fleet = Fleet(
                settings, partial(link_storage, settings, self.env, self.encoder), steps
            )
            self._stack.callback(self._fleet.close)
        # In either direction: loading a checkpoint takes the count back.
        last = self._published_at
        if last is None or abs(totals.updates - last) >= settings.publish_every:
            scale = loop_of(policy.owner).learner.reward_scale
            scales = {"reward_scale": scale, "statistics": self.statistics.observations()}
            self._fleet.publish(acting_state(policy.greedy.alg) | scales)
            self._published_at = totals.updates
        if (shipment := self._fleet.receive(steps)) is not None:
            self.queue.put(shipment.rows)
            totals.decisions += shipment.totals.decisions
            totals.best_q += shipment.totals.best_q
            for name, (total, count) in shipment.totals.own.items():
                totals.own.add(name, total, count)
            # Each actor goes on from the published statistics, so the largest count is the newest.
            theirs, ours = shipment.statistics, self.statistics.observations()
            if theirs is not None and (ours is None or theirs.samples > ours.samples):
                self.statistics.set_observations(theirs)
