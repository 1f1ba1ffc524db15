"""An actor's work: it explores, sums n-step returns and rates them, and never learns."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

from parl_dqn.agents.algorithm_state import load_values
from parl_dqn.agents.compatibility import storage_for
from parl_dqn.agents.history import Totals
from parl_dqn.agents.policy import ExploringPolicy, Policy
from parl_dqn.env.make import spaces_of
from parl_dqn.env.spaces import ObservationEncoder
from parl_dqn.env.statistics import Moments
from parl_dqn.memory.n_step import NStepReturns
from parl_dqn.memory.storage import Storage
from parl_dqn.memory.transitions import Transitions
from parl_dqn.settings.environments import single_env, vector_env
from parl_dqn.settings.parts import (
    build_algorithm,
    build_exploration,
    build_sampler,
    set_up_process,
)
from parl_dqn.settings.schema import Settings
from parl_dqn.sources.info_log import InfoLog
from parl_dqn.sources.queue import TransitionQueue
from parl_dqn.sources.vector import source_for

_EPSILON_SPREAD = 7  # alpha in Horgan et al. (2018)


class Shipment(NamedTuple):
    rows: Transitions  # without their observations
    observations: Any  # a message from one `link_storage` to another
    totals: Totals
    statistics: Moments | None  # of its NormalizeObservation


def link_storage(settings: Settings, env: Any, encoder: ObservationEncoder) -> Storage:
    """Each end of an actor's link has one, with room for a batch in which no frame recurs."""
    storage = storage_for(env, encoder, settings.n_step, settings.num_envs, 0, settings.rules > 1)
    frames = 2 * getattr(storage, "history", 1)
    storage.allocate(frames * settings.actor_batch, encoder.shape, encoder.dtype)
    return storage


class Explorer:
    def __init__(self, settings: Settings, index: int, seed: int) -> None:
        epsilon = settings.epsilon_end ** (
            1 + _EPSILON_SPREAD * index / max(settings.actors - 1, 1)
        )
        changes = {"seed": seed, "epsilon_end": epsilon, "device": "cpu", "threads": 1}
        self._settings = settings = settings.model_copy(update=changes)
        set_up_process(settings)
        self.env = vector_env(settings) if settings.num_envs > 1 else single_env(settings)
        greedy = Policy(build_algorithm(settings, self.env), *spaces_of(self.env))
        self.alg, self.exploration = greedy.alg, build_exploration(settings)
        self.steps, self.warmup_steps = 0, 0 if settings.dataset else settings.warmup_steps
        self._policy = ExploringPolicy(greedy, self, [seed, 0])
        self._source = source_for(self.env, greedy.encoder, [seed, 1])
        self._policy.warms_up_at_random, self._reward_scale = settings.init_from is None, 1.0
        if settings.log_info:
            self._source.info_log = InfoLog(
                settings.log_info, settings.num_envs, self._policy.totals.own
            )
        self._returns = NStepReturns(
            settings.n_step, settings.num_envs, ("length", "score", "ended")
        )
        self._outbox = TransitionQueue()
        self._link = link_storage(settings, self.env, greedy.encoder)
        self._prioritized = build_sampler(settings, self.alg).prioritized

    def adopt(self, publication: dict[str, Any]) -> None:
        """The published network also stands in for the target one, as in the paper."""
        load_values(self.alg, publication)
        self._reward_scale = publication.get("reward_scale") or 1.0
        if publication.get("statistics") is not None:
            self._source.statistics.set_observations(publication["statistics"])
        if self._prioritized and hasattr(self.alg, "sync_target"):
            self.alg.sync_target()

    def collect(self, learner_steps: int, cancelled: Callable[[], bool] = bool) -> Shipment:
        """The warm-up and epsilon go by the learner's count of steps."""
        settings, policy, outbox = self._settings, self._policy, self._outbox
        self.steps = learner_steps
        policy.totals.load_state_dict(Totals().state_dict())
        learnt_as = settings.clip_rewards, settings.terminal_on_life_loss
        while len(outbox) < settings.actor_batch:
            if cancelled():  # a slow simulator could not finish the batch and still be closed
                raise InterruptedError("the order was cancelled")
            if count := self._source.step(policy, settings.num_envs):
                self.steps += count
                outbox.put(self._returns.push(self._source.take(), self.alg, *learnt_as))
        outbox.release(settings.actor_batch)
        rows = outbox.take()
        scaled = rows._replace(reward=rows.reward * self._reward_scale)
        priority = policy.greedy.adapter.first_priorities(scaled) if self._prioritized else None
        left_out: Any = dict.fromkeys(("obs", "next_obs", "env", "life_lost"))
        sent = copy.deepcopy(rows._replace(priority=priority, **left_out))
        message, totals = self._link.send(rows.obs, rows.next_obs), copy.deepcopy(policy.totals)
        return Shipment(sent, message, totals, self._source.statistics.observations())
