"""An actor's work: it explores and rates its steps, and never learns."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from parl_dqn.agents.algorithm_state import load_values
from parl_dqn.agents.history import Totals
from parl_dqn.agents.storages import storage_for
from parl_dqn.building.agent import build_agent
from parl_dqn.env.statistics import Moments
from parl_dqn.env.task import Task
from parl_dqn.memory import ReplayMemory, Storage
from parl_dqn.memory.record import Rows
from parl_dqn.settings.schema import Settings
from parl_dqn.sources.info_log import InfoLog

_EPSILON_SPREAD = 7  # alpha in Horgan et al. (2018)


class Shipment(NamedTuple):
    rows: Rows  # without their observations
    observations: Any  # a message from one `link_storage` to another
    totals: Totals
    statistics: Moments | None  # of its NormalizeObservation


def link_storage(settings: Settings, task: Task) -> Storage:
    """Each end of an actor's link has one, with room for a batch in which no frame recurs."""
    storage = storage_for(task, 0, settings.num_envs)
    frames = 2 * getattr(storage, "history", 1)
    storage.allocate(frames * settings.actor_batch, task.encoder.shape, task.encoder.dtype)
    return storage


class Explorer:
    """An agent like any other, whose memory holds one shipment."""

    def __init__(self, settings: Settings, index: int, seed: int) -> None:
        power = 1 + _EPSILON_SPREAD * index / max(settings.actors - 1, 1)
        changes = {"seed": seed, "epsilon_end": settings.epsilon_end**power, "memory_size": 1}
        changes |= {"device": "cpu", "threads": 1, "actors": 0, "dataset": None}
        changes |= {"warmup_steps": 0 if settings.dataset else settings.warmup_steps}
        self.agent = agent = build_agent(settings.model_copy(update=changes))
        self._loop = loop = agent.training_loop
        # A sequence's steps are new to the learner, and so get the largest priority there.
        self._rates = agent.memory.sampler.prioritized and loop.state is None
        agent.memory, loop.learner.keeps_every_step = ReplayMemory(settings.actor_batch), True
        loop.find_overrides(agent)
        if settings.log_info:
            own = loop.policy.totals.own
            loop.source.info_log = InfoLog(settings.log_info, settings.num_envs, own)
        self._link, self._reward_scale = link_storage(settings, loop.task), 1.0

    def adopt(self, publication: dict[str, Any]) -> None:
        """The published network also stands in for the target one, as in the paper."""
        load_values(alg := self.agent.alg, publication)
        self._reward_scale = publication.get("reward_scale") or 1.0
        if publication.get("statistics") is not None:
            self._loop.task.statistics.set_observations(publication["statistics"])
        if self._rates and hasattr(alg, "sync_target"):
            alg.sync_target()

    def collect(self, learner_steps: int, cancelled: Callable[[], bool] = bool) -> Shipment:
        """The warm-up and epsilon go by the learner's count of steps."""
        agent, source, policy = self.agent, self._loop.source, self._loop.policy
        agent.steps, end = learner_steps, learner_steps + agent.memory.max_size
        policy.totals.load_state_dict(Totals().state_dict())
        while agent.steps < end:
            if cancelled():  # a slow simulator could not finish the batch and still be closed
                raise InterruptedError("the order was cancelled")
            agent.steps += source.step(policy, end - agent.steps)
        rows = {name: column.copy() for name, column in source.queue.take().items()}
        if self._rates:
            rows["priority"] = self._priorities(rows)
        message = self._link.send(rows.pop("obs"), rows.pop("next_obs"))
        statistics = self._loop.task.statistics.observations()
        return Shipment(rows, message, copy.deepcopy(policy.totals), statistics)

    def _priorities(self, rows: Rows) -> np.ndarray:
        agent, learner = self.agent, self._loop.learner
        learner.keep(agent, rows, self._loop.source.queue)
        agent.memory.set_window(agent.n_step, learner.adapter.gamma())
        windows = agent.memory.windows_at(np.array(agent.memory.step_ring.ids), agent.n_step)
        windows["reward"] *= self._reward_scale
        return learner.adapter.first_priorities(windows)
