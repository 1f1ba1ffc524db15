"""The seam between steps and updates, and the learner that replays from a memory."""

import math
from typing import Any, NamedTuple

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn.agents.back_reference import BackReference
from parl_dqn.agents.coverage import alpha_for
from parl_dqn.agents.direct_update import prepare_direct_update
from parl_dqn.agents.overrides import Overrides
from parl_dqn.agents.policy import ExploringPolicy
from parl_dqn.agents.scales import Scales
from parl_dqn.agents.storages import storage_for
from parl_dqn.agents.teams import join_team, require_learnable_rewards
from parl_dqn.algorithms import VDN
from parl_dqn.core import Algorithm
from parl_dqn.datasets.dataset import require_one_array
from parl_dqn.datasets.reading import Dataset
from parl_dqn.memory import Proportional, ReplayMemory, Sampler, Storage
from parl_dqn.memory.queue import StepQueue
from parl_dqn.memory.record import Rows, select
from parl_dqn.memory.ring import USUAL
from parl_dqn.memory.teams import by_agent, mean_of_agents
from parl_dqn.memory.windows import n_step_window
from parl_dqn.models.board import BoardFeatures
from parl_dqn.settings.schema import Settings
from parl_dqn.sources.observed import ObservedSource
from parl_dqn.sources.source import Source

_HUGE_LOSS = 1e6


class Size(NamedTuple):
    """Of what an update holds in RAM at once."""

    what: str
    rows: float  # that go through the network
    stored: int  # steps beside those
    remedy: str


class Learner:
    """The loop asks `steps_until_update`, gives `keep` at most so many, and asks `updates_due`.

    It reads its memory and cadence from the agent, where users may change them at any time.
    """

    agent = BackReference()
    overrides: Overrides
    sums_by_horizon = False  # whether its windows have a return for each
    keeps_every_step = False  # shared frames may have to drop one
    has_plain_windows = True  # which compiled code can make by itself
    follows_rewards = True  # whether the memory shows a lasting change in their size

    def __init__(
        self, agent: Any, policy: ExploringPolicy, source: Source, options: Settings, seed: Any
    ) -> None:
        self.agent, self.adapter, self.totals = agent, policy.greedy.adapter, policy.totals
        self.task, self._seed = source.task, seed
        self._frames_window = source.frames_window, source.envs
        self.scales = Scales(agent.alg, self.task, options, self.follows_rewards)
        self.first_updates = 0  # from logged data, before any step is taken
        self._memory: Any = None  # the one that has been fitted to the task
        if isinstance(agent.alg, Algorithm):
            agent.alg.log_into(self.totals.own)
        if self.task.is_game:
            self.adapter.require_turns()
        join_team(agent.alg, self.task)

    @staticmethod
    def require_usable(settings: Settings) -> None:
        """Before any part is built."""

    @staticmethod
    def updates_in(steps: int, settings: Settings, envs: int) -> int:
        raise NotImplementedError

    @staticmethod
    def size_of_update(settings: Settings, alg: Any) -> Size:
        raise NotImplementedError

    def memory_for(self, given: Any, size: int, sampler: Sampler | None, envs: int) -> ReplayMemory:
        raise NotImplementedError

    def take_parts(self, overrides: Overrides) -> None:
        """The agent's memory or its sampler may be a new one."""
        agent, task, memory = self.agent, self.task, self.agent.memory
        if memory is not self._memory:
            storage = storage_for(task, *self._frames_window, self.keeps_every_step)
            blank = np.zeros(task.encoder.shape, task.encoder.dtype)
            memory.fit_to_task(blank, task.actions.shape, storage, self._seed)
            self.prepare_memory(memory)
        self.adapter.require_support(memory.sampler.prioritized, agent.n_step)
        if overrides.append and (task.is_game or self.adapter.state_size):
            what = "whose turn it is" if task.is_game else "a model's state"
            raise InputError(
                f"{type(memory).__name__} overrides append or extend, which do not take {what}"
            )
        if task.agents and (overrides.append or overrides.memory_sample):
            raise InputError(
                f"{type(memory).__name__} overrides append, extend or sample, which do not have "
                "each agent's own reward; choose a team's steps by a Sampler"
            )
        memory.set_window(agent.n_step, self.adapter.gamma())
        self.overrides, self._memory = overrides, memory

    def prepare_memory(self, memory: ReplayMemory) -> None:
        """Gives it what this learner needs of it, before any step has come."""

    def keep(self, agent: Any, rows: Rows, queue: StepQueue) -> None:
        """Stores steps that `agent.steps` already counts."""
        if self.task.agents:
            require_learnable_rewards(agent.alg, rows)
        for name in rows.keys() & {"reward", "agent_rewards"} if agent.clip_rewards else ():
            np.sign(rows[name], rows[name])
        if agent.terminal_on_life_loss and "life_lost" in rows:
            rows["terminal"] |= rows["life_lost"]
        agent.memory.store_steps(rows, queue, self.overrides.append, self.overrides.sampler_add)

    def keep_for_good(self, dataset: Dataset) -> None:
        raise NotImplementedError

    def steps_until_update(self, agent: Any) -> int:
        raise NotImplementedError

    def updates_due(self, agent: Any) -> int:
        raise NotImplementedError

    def update(self, agent: Any) -> float:
        raise NotImplementedError

    def count_update(self, loss: float) -> None:
        self.totals.updates += 1
        self.totals.loss += loss
        self.adapter.after_update(self.totals.updates)
        if loss > _HUGE_LOSS and self.totals.updates % 10 == 0:  # rewards may have leapt
            self.scales.follow_rewards(self.adapter.alg, self.agent.memory)


def batch_size_for(given: int | None, model: Any) -> int:
    """A board's many cells each teach the convolutions, and each costs time."""
    return given or (32 if any(isinstance(x, BoardFeatures) for x in model.sublayers()) else 64)


def steps_until_multiple(agent: Any, period: int) -> int:
    earliest = max(agent.steps + 1, agent.warmup_steps)
    return earliest + -earliest % period - agent.steps


class ReplayLearner(Learner):
    @staticmethod
    def updates_in(steps: int, settings: Settings, envs: int) -> int:
        if settings.offline:
            return steps
        first = settings.pretrain_updates if settings.dataset else 0
        return first + steps * settings.updates_per_learn // settings.learn_every

    @staticmethod
    def size_of_update(settings: Settings, alg: Any) -> Size:
        size = batch_size_for(settings.batch_size, alg.model)
        return Size(f"a batch of {size:,}", size, 0, "batch_size")

    def memory_for(self, given: Any, size: int, sampler: Sampler | None, envs: int) -> ReplayMemory:
        if given is not None:
            return given
        if sampler is None and getattr(self.agent.alg, "prioritized", False):
            sampler = Proportional()
        return ReplayMemory(size, sampler=sampler)

    def take_parts(self, overrides: Overrides) -> None:
        # A user's code gets one reward a transition. In a game, half of the moves are not ours.
        by_user = overrides.learn or overrides.algorithm_learn or overrides.memory_sample
        plain = self.has_plain_windows and not (self.task.is_game or self.task.agents)
        self.sums_by_horizon = plain and not (by_user or self.adapter.state_size)
        super().take_parts(overrides)

    def steps_until_update(self, agent: Any) -> int:
        return steps_until_multiple(agent, agent.learn_every)

    def updates_due(self, agent: Any) -> int:
        due = agent.steps % agent.learn_every == 0 and agent.steps >= agent.warmup_steps
        return agent.updates_per_learn if due and agent.memory else 0

    def keep_for_good(self, dataset: Dataset) -> None:
        agent, task, memory = self.agent, self.task, self.agent.memory
        if task.is_game:
            raise InputError("a dataset does not say whose turn it is, so a game takes none")
        require_one_array(task.actions)
        if task.statistics.of_observations or task.statistics.of_rewards:
            raise InputError(
                "a dataset does not pass through NormalizeObservation or NormalizeReward; use the "
                "settings normalize_obs and reward_scale"
            )
        if type(memory.step_ring.storage) is not Storage or memory.step_ring.end:
            raise InputError("logged data needs a new memory, with the plain Storage")
        if dataset.steps > memory.max_size:
            raise InputError(
                f"the dataset has {dataset.steps:,} steps, which the memory must hold, but it has "
                f"room for {memory.max_size:,}"
            )
        dataset.require_actions(task.actions)
        source = ObservedSource(task, self.adapter.state_size)
        for row, step in dataset.numbered_steps():
            try:
                source.add(*step)
            except InputError as error:
                raise InputError(f"{dataset.name} does not fit, in row {row}: {error}") from None
            if source.queue.end >= source.chunk_steps:
                self.keep(agent, source.queue.take(), source.queue)
        if source.queue.end:
            self.keep(agent, source.queue.take(), source.queue)
        memory.step_ring.pinned = min(memory.step_ring.end, memory.max_size)
        if getattr(agent.alg, "finds_alpha", False) and agent.alg.alpha == 1:  # not set since
            agent.alg.alpha = alpha_for(memory, task.actions.count)

    def update(self, agent: Any) -> float:
        memory = agent.memory
        if vars(agent).get("n_step", 1) > 1 and getattr(agent.alg, "value_scaling", None):
            agent.alg.value_scaling.learns_all = False  # it goes with the gamma of the moment
        with self.adapter.lock:
            ids, loss, priorities = self.learn_from(agent, memory)
            if type(loss) is not float:
                loss = math.nan if loss is None else float(np.mean(np.asarray(loss)))
            if memory.sampler.prioritized:
                memory.update_priorities(
                    ids, self.adapter.priorities() if priorities is None else priorities
                )
            self.count_update(loss)
        return loss

    def learn_from(self, agent: Any, memory: ReplayMemory) -> tuple[Any, Any, Any]:
        """The ids that it drew, the loss, and priorities if they are not the algorithm's."""
        adapter, overrides, ring = self.adapter, self.overrides, memory.step_ring
        if overrides.memory_sample:
            rows, ids = self.draw_by_override(agent, memory)
            self.scales.fit(agent, self.totals.updates)
            self.scales.scale_rewards(memory, rows)
            return ids, adapter.learn_by_signature(rows, overrides.algorithm_learn), None
        own_learn = overrides.algorithm_learn or adapter.backend is None
        with memory.ring_lock:
            memory.set_window(n_step := agent.n_step, gamma := adapter.gamma())
            ids, weight = memory.draw_ids(agent.batch_size)
            self.scales.fit(agent, self.totals.updates)
            scale = self.scales.reward_scale
            direct = scale and not own_learn and ring.bound.get("update")
            loss = direct(adapter.alg, ring, ids, weight, n_step, gamma, scale) if direct else None
            if loss is not None:
                return ids, loss, None
            rows = self.window(agent, memory, ids) | {"weight": weight}
        loss = self.learn_window(agent, rows, own_learn)
        if self.has_plain_windows and not own_learn:
            with memory.ring_lock:
                prepare_direct_update(adapter.alg, ring, self._horizons())
        by_team = self.task.agents and memory.sampler.prioritized
        return ids, loss, self.priorities(rows) if by_team else None

    def window(self, agent: Any, memory: ReplayMemory, ids: np.ndarray) -> Rows:
        gamma = self.adapter.gamma()
        return n_step_window(memory.step_ring, ids, agent.n_step, gamma, self._horizons())

    def _horizons(self) -> tuple[float, ...]:
        """Those that a window has a return for."""
        scaling = getattr(self.adapter.alg, "value_scaling", None) if self.sums_by_horizon else None
        return scaling.horizons if scaling and scaling.learns_all else ()

    def learn_window(self, agent: Any, rows: Rows, own_learn: bool = False) -> Any:
        """One update, and its loss."""
        if self.task.agents:
            rows = by_agent(rows, mixed=isinstance(agent.alg, VDN))
            if not self.adapter.takes_weights:
                rows = select(rows, rows["weight"] > 0)
        self.scales.scale_rewards(agent.memory, rows)
        if own_learn:
            return self.adapter.learn_by_signature(rows, self.overrides.algorithm_learn)
        return self.adapter.learn_rows(rows)

    def priorities(self, rows: Rows) -> np.ndarray:
        """For each row of the window that has just been learnt from."""
        errors = np.abs(self.adapter.priorities())
        return mean_of_agents(errors, rows) if self.task.agents else errors

    def draw_by_override(self, agent: Any, memory: ReplayMemory) -> tuple[Rows, np.ndarray]:
        """A `Sample`, and beside it the columns that it has no field for."""
        memory.set_window(agent.n_step, self.adapter.gamma())
        sample = memory.sample(agent.batch_size)
        rows = {name: x for name, x in sample._asdict().items() if x is not None and name != "ids"}
        if memory.step_ring.columns.keys() - {*USUAL, "next_mask"}:
            rows = memory.windows_at(np.asarray(sample.ids), agent.n_step) | rows
        return rows, sample.ids
