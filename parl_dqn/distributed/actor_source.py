"""Ape-X (Horgan et al., 2018): steps from actors on Ray."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from parl_dqn.agents.algorithm_state import acting_state
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.agents.policy import ExploringPolicy
from parl_dqn.distributed.acting import link_storage
from parl_dqn.distributed.cluster import connected
from parl_dqn.distributed.fleet import Fleet
from parl_dqn.env.task import Task
from parl_dqn.memory.queue import StepQueue
from parl_dqn.settings.schema import Settings
from parl_dqn.sources.source import Source


class ActorSource(Source):
    """A step is a row that it yields, so the cadence of updates holds exactly.

    The actors are in no checkpoint. The task's own environment only shows the spaces, and keeps
    its wrappers' statistics.
    """

    # An actor's next shipment names frames of its last, with the other actors' stored in between.
    frames_window = 4096

    def __init__(self, settings: Settings, task: Task, state_size: int) -> None:
        self._settings, self._stack, self._depth = settings, ExitStack(), 0
        super().__init__(task, state_size)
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

    def new_queue(self) -> StepQueue:
        envs, encoder = self._settings.actors * self._settings.num_envs, self.task.encoder
        return StepQueue(envs, np.zeros(encoder.shape, encoder.dtype), self.task.actions.shape)

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict({})

    def advance(self, policy: ExploringPolicy) -> None:
        settings, steps, totals = self._settings, policy.agent.steps, policy.totals
        if self._fleet is None:
            self._fleet = Fleet(settings, partial(link_storage, settings, self.task), steps)
            self._stack.callback(self._fleet.close)
        # In either direction: loading a checkpoint takes the count back.
        last = self._published_at
        if last is None or abs(totals.updates - last) >= settings.publish_every:
            scale = policy.agent.training_loop.learner.scales.reward_scale
            scales = {"reward_scale": scale, "statistics": self.task.statistics.observations()}
            self._fleet.publish(acting_state(policy.greedy.alg) | scales)
            self._published_at = totals.updates
        if (shipment := self._fleet.receive(steps)) is not None:
            self.queue.put(shipment.rows)
            self.task.has_masks |= "next_mask" in shipment.rows
            totals.decisions += shipment.totals.decisions
            totals.best_q += shipment.totals.best_q
            for name, (total, count) in shipment.totals.own.items():
                totals.own.add(name, total, count)
            # Each actor goes on from the published statistics, so the largest count is the newest.
            theirs, ours = shipment.statistics, self.task.statistics.observations()
            if theirs is not None and (ours is None or theirs.samples > ours.samples):
                self.task.statistics.set_observations(theirs)
