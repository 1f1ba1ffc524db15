"""The seam between steps and updates, and the learner that replays from a memory."""

import math
from typing import Any, NamedTuple

import numpy as np

from parl_dqn._common.errors import InputError, positive_number, whole_number
from parl_dqn.agents.back_reference import BackReference
from parl_dqn.agents.direct_update import prepare_direct_update
from parl_dqn.agents.overrides import Overrides
from parl_dqn.agents.policy import ExploringPolicy
from parl_dqn.agents.scaling import (
    can_be_centered,
    center_images,
    rescaled_rewards,
    reward_scale_for,
    rewards_of,
    shrink_values,
    start_scaling,
    statistics_are_due,
    statistics_of,
    unscaled_numbers,
    untrained_paths,
    update_statistics,
)
from parl_dqn.agents.storages import storage_for
from parl_dqn.agents.value_range import widened
from parl_dqn.algorithms import C51
from parl_dqn.core import Algorithm
from parl_dqn.datasets.reading import Dataset
from parl_dqn.memory import Proportional, ReplayMemory, Sampler, Storage
from parl_dqn.memory.queue import StepQueue
from parl_dqn.memory.record import Rows
from parl_dqn.memory.ring import USUAL
from parl_dqn.models.board import BoardFeatures
from parl_dqn.models.network import checksum
from parl_dqn.settings.schema import Settings
from parl_dqn.sources.observed import ObservedSource
from parl_dqn.sources.source import Source

_UPDATES_BETWEEN_LOOKS = 250  # at the rewards in the memory; more for a large one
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
    The memory keeps raw rewards. `reward_scale` is None until the first one is learnt from.
    """

    agent = BackReference()
    overrides: Overrides
    keeps_every_step = False  # shared frames may have to drop one
    follows_rewards = True  # whether the memory shows a lasting change in their size

    def __init__(
        self, agent: Any, policy: ExploringPolicy, source: Source, options: Settings, seed: Any
    ) -> None:
        self.agent, self.adapter, self.totals = agent, policy.greedy.adapter, policy.totals
        self.task, self._seed, model = source.task, seed, agent.alg.model
        self._frames_window = source.frames_window, source.envs
        self.finds_reward_scale = options.reward_scale == "auto"
        self.reward_scale: Any = None if self.finds_reward_scale else options.reward_scale
        self.may_narrow = True  # C51's first range, unless weights have come that rest on it
        self.first_updates = 0  # from logged data, before any step is taken
        self._normalized = 0  # the id up to which the model's statistics have seen the memory
        self._memory: Any = None  # the one that has been fitted to the task
        # At the first update. Weights from anywhere else go with their inputs as they are.
        centers = options.center_images and can_be_centered(model)
        self._to_center = untrained_paths(model) if centers else []
        normalizes = options.normalize_obs and not self.task.statistics.of_observations
        self._readings = unscaled_numbers(model, self.task.encoder) if normalizes else None
        waits = self._to_center or self._readings is not None
        self._first_weights = checksum(model) if waits else None
        able = self._readings is not None or statistics_of(model) is not None
        if options.normalize_obs is True and normalizes and not able:
            raise InputError("normalize_obs needs an untrained MLP here, or else make_agent")
        if isinstance(agent.alg, Algorithm):
            agent.alg.log_into(self.totals.own)
        if self.task.is_game:
            self.adapter.require_turns()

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
            self.add_columns(memory)
        self.adapter.require_support(memory.sampler.prioritized, agent.n_step)
        if overrides.append and (task.is_game or self.adapter.state_size):
            what = "whose turn it is" if task.is_game else "a model's state"
            raise InputError(
                f"{type(memory).__name__} overrides append or extend, which do not take {what}"
            )
        memory.set_window(agent.n_step, self.adapter.gamma())
        self.overrides, self._memory = overrides, memory

    def add_columns(self, memory: ReplayMemory) -> None:
        """Those that it needs before any step has come."""

    def keep(self, agent: Any, rows: Rows, queue: StepQueue) -> None:
        """Stores steps that `agent.steps` already counts."""
        if agent.clip_rewards:
            np.sign(rows["reward"], rows["reward"])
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

    def state_dict(self) -> dict[str, Any]:
        """Empty where nothing is scaled."""
        state = {"first weights": self._first_weights, "keeps range": not self.may_narrow or None}
        if statistics_of(self.adapter.alg.model) is not None:
            state["normalized"] = self._normalized
        scale = {} if self.reward_scale == 1 else {"reward_scale": self.reward_scale}
        return scale | {name: value for name, value in state.items() if value is not None}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        scale = state.get("reward_scale", 1.0)
        self.reward_scale = None if scale is None else positive_number("its reward_scale", scale)
        self._normalized = whole_number("its count of observations", state.get("normalized", 0), 0)
        self._first_weights, self.may_narrow = (
            state.get("first weights"),
            "keeps range" not in state,
        )

    def scale_rewards(self, agent: Any, rows: Rows) -> None:
        if self.reward_scale != 1:
            if self.reward_scale is None and rows["reward"].any():  # zeros are right at any scale
                self.reward_scale = reward_scale_for(agent.memory)
            rows["reward"] = rows["reward"] * np.float32(self.reward_scale or 1)

    def fit_to_data(self, agent: Any) -> None:
        """Before each update: the scales of the inputs, of the rewards and of C51's range."""
        alg, memory = agent.alg, agent.memory
        if self._first_weights is not None and checksum(alg.model) == self._first_weights:
            if self._to_center:
                center_images(alg, memory, self._to_center)
            if self._readings is not None:
                start_scaling(alg, self._readings)
        self._first_weights = None
        if statistics_are_due(memory, self._normalized):
            self._normalized = update_statistics(alg, memory, self._normalized)
        if self.totals.updates % (_UPDATES_BETWEEN_LOOKS * (1 + len(memory) // 50_000)) == 0:
            self._follow_rewards(alg, memory)

    def _follow_rewards(self, alg: Any, memory: ReplayMemory) -> None:
        if self.finds_reward_scale and self.follows_rewards and (old := self.reward_scale):
            self.reward_scale = rescaled_rewards(memory, old)
            if self.reward_scale < old:
                shrink_values(alg, self.reward_scale / old)
        if isinstance(alg, C51) and alg.open_ends and rewards_of(memory)[0].any():
            scale = self.reward_scale = self.reward_scale or reward_scale_for(memory)
            now = (alg.v_min / scale, alg.v_max / scale)
            if self.may_narrow and not self.totals.updates:  # nothing rests on it yet
                now = 0.0, 0.0
            low, high = widened(memory.step_ring, alg.gamma, now)
            if (low, high) != now:
                found = {"v_min": low * scale, "v_max": high * scale}
                found = {name: found[name] for name in alg.open_ends}
                if found.get("v_min", alg.v_min) < found.get("v_max", alg.v_max):
                    vars(alg).update(found)

    def count_update(self, loss: float) -> None:
        self.totals.updates += 1
        self.totals.loss += loss
        self.adapter.after_update(self.totals.updates)
        if loss > _HUGE_LOSS and self.totals.updates % 10 == 0:  # rewards may have leapt
            self._follow_rewards(self.adapter.alg, self.agent.memory)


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

    def steps_until_update(self, agent: Any) -> int:
        return steps_until_multiple(agent, agent.learn_every)

    def updates_due(self, agent: Any) -> int:
        due = agent.steps % agent.learn_every == 0 and agent.steps >= agent.warmup_steps
        return agent.updates_per_learn if due and agent.memory else 0

    def keep_for_good(self, dataset: Dataset) -> None:
        agent, task, memory = self.agent, self.task, self.agent.memory
        if task.is_game:
            raise InputError("a dataset does not say whose turn it is, so a game takes none")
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

    def update(self, agent: Any) -> float:
        memory = agent.memory
        if agent.n_step > 1 and getattr(agent.alg, "value_scaling", None):
            agent.alg.value_scaling.learns_all = False  # the rewards are summed by one gamma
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
            self.fit_to_data(agent)
            self.scale_rewards(agent, rows)
            return ids, adapter.learn_by_signature(rows, overrides.algorithm_learn), None
        own_learn = overrides.algorithm_learn or adapter.backend is None
        with memory.ring_lock:
            memory.set_window(n_step := agent.n_step, gamma := adapter.gamma())
            ids, weight = memory.draw_ids(agent.batch_size)
            self.fit_to_data(agent)
            direct = (scale := self.reward_scale) and not own_learn and ring.bound.get("update")
            loss = direct(adapter.alg, ring, ids, weight, n_step, gamma, scale) if direct else None
            if loss is not None:
                return ids, loss, None
            rows = memory.windows_at(ids, n_step) | {"weight": weight}
        self.scale_rewards(agent, rows)
        if own_learn:
            return ids, adapter.learn_by_signature(rows, overrides.algorithm_learn), None
        loss = adapter.learn_rows(rows)
        with memory.ring_lock:
            prepare_direct_update(adapter.alg, ring)
        return ids, loss, None

    def draw_by_override(self, agent: Any, memory: ReplayMemory) -> tuple[Rows, np.ndarray]:
        """A `Sample`, and beside it the columns that it has no field for."""
        memory.set_window(agent.n_step, self.adapter.gamma())
        sample = memory.sample(agent.batch_size)
        rows = {name: x for name, x in sample._asdict().items() if x is not None and name != "ids"}
        if memory.step_ring.columns.keys() - {*USUAL, "next_mask"}:
            rows = memory.windows_at(np.asarray(sample.ids), agent.n_step) | rows
        return rows, sample.ids
