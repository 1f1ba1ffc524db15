"""The seam between transitions and updates, and the learner that replays from a memory."""

import math
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError, positive_number, whole_number
from parl_dqn._common.ownership import is_own
from parl_dqn.agents.back_reference import BackReference
from parl_dqn.agents.policy import ExploringPolicy
from parl_dqn.agents.scaling import (
    center_images,
    checksum,
    reward_scale_for,
    statistics_are_due,
    update_statistics,
)
from parl_dqn.core.algorithm import log_into
from parl_dqn.memory.n_step import NStepReturns
from parl_dqn.memory.replay import Sample, extra_column, pin, store
from parl_dqn.memory.transitions import Transitions
from parl_dqn.models.images import can_be_centered
from parl_dqn.models.normalized import Normalized

_LOGGED_AT_ONCE = 256


class Learner:
    """The loop asks `steps_until_update`, and gives `consume` at most that many transitions.

    It reads its memory and cadence from the agent, where users may change them at any time.
    The memory keeps raw rewards. `reward_scale` is None until the first one is learnt from.
    """

    agent = BackReference()

    def __init__(
        self,
        agent: Any,
        policy: ExploringPolicy,
        envs: int,
        reward_scale: float | None,
        centers_images: bool,
    ) -> None:
        self.agent, self.adapter, self.totals = agent, policy.greedy.adapter, policy.totals
        model = agent.alg.model
        self.adapter.require_support(agent.memory.sampler.prioritized, agent.n_step)
        self.returns = self.new_returns(envs)
        self.reward_scale, self.finds_reward_scale = reward_scale, reward_scale is None
        self.first_updates = 0  # from logged data, before any step is taken
        self._normalized = 0  # the id up to which the model's statistics have seen the memory
        # Until the first update. Weights from anywhere else go with the images as they are.
        self._first_weights = None
        if centers_images and can_be_centered(model):
            self._first_weights = checksum(model)
        log_into(agent.alg, self.totals.own)

    def new_returns(self, envs: int) -> NStepReturns:
        return NStepReturns(self.agent.n_step, envs)

    def steps_until_update(self) -> int:
        raise NotImplementedError

    def consume(self, rows: Transitions) -> bool:
        """Stores transitions that `agent.steps` already counts, and says whether it learnt."""
        raise NotImplementedError

    def update(self) -> float:
        with self.adapter.lock:
            return self.learn_once()

    def learn_once(self) -> float:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """Empty where nothing is scaled."""
        state = {"first weights": self._first_weights, "normalized": self._normalized or None}
        scale = {} if self.reward_scale == 1 else {"reward_scale": self.reward_scale}
        return scale | {name: value for name, value in state.items() if value is not None}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        scale = state.get("reward_scale", 1.0)
        self.reward_scale = None if scale is None else positive_number("its reward_scale", scale)
        self._normalized = whole_number("its count of observations", state.get("normalized", 0), 0)
        self._first_weights = state.get("first weights")

    def steps_until_multiple(self, period: int) -> int:
        earliest = max(self.agent.steps + 1, self.agent.warmup_steps)
        return earliest + -earliest % period - self.agent.steps

    def is_due(self, period: int) -> bool:
        agent = self.agent
        return agent.steps % period == 0 and agent.steps >= agent.warmup_steps

    def as_learnt(self, rows: Transitions) -> Transitions:
        agent = self.agent
        return self.returns.push(rows, agent.alg, agent.clip_rewards, agent.terminal_on_life_loss)

    def opponent_next(self, sample: Sample) -> np.ndarray | None:
        memory = self.agent.memory
        column = extra_column(memory, "opponent_next")
        return None if column is None else column[sample.ids % memory.max_size]

    def scaled(self, sample: Sample) -> Sample:
        if self.reward_scale == 1:
            return sample
        if self.reward_scale is None and sample.reward.any():  # zeros are right at any scale
            self.reward_scale = reward_scale_for(self.agent.memory)
        return sample._replace(reward=sample.reward * np.float32(self.reward_scale or 1))

    def adapt_inputs(self) -> None:
        memory, alg = self.agent.memory, self.adapter.alg
        if isinstance(alg.model, Normalized):
            if statistics_are_due(memory, self._normalized):
                self._normalized = update_statistics(alg, memory, self._normalized)
        elif self._first_weights is not None and checksum(alg.model) == self._first_weights:
            center_images(alg, memory)
        self._first_weights = None

    def count_update(self, loss: float) -> None:
        self.totals.updates += 1
        self.totals.loss += loss
        self.adapter.after_update(self.totals.updates)


class ReplayLearner(Learner):
    def steps_until_update(self) -> int:
        return self.steps_until_multiple(self.agent.learn_every)

    def consume(self, rows: Transitions) -> bool:
        agent = self.agent
        if len(rows.action):
            rows = rows if rows.env is None else self.as_learnt(rows)
        if len(rows.action):
            self.keep(rows)
        if not (self.is_due(agent.learn_every) and agent.memory):
            return False
        for _ in range(agent.updates_per_learn):
            agent.learn()
        return True

    def keep(self, rows: Transitions) -> None:
        store(self.agent.memory, rows)

    def keep_for_good(self, logged: Transitions) -> None:
        """Takes the raw steps of whole episodes."""
        memory = self.agent.memory
        if len(memory) + len(logged.action) > memory.max_size:
            raise InputError(
                f"the dataset has {len(logged.action):,} steps, which the memory must hold, but "
                f"it has room for {memory.max_size - len(memory):,}"
            )
        own, self.returns = self.returns, self.new_returns(1)
        for start in range(0, len(logged.action), _LOGGED_AT_ONCE):
            rows = self.as_learnt(logged.select(slice(start, start + _LOGGED_AT_ONCE)))
            if len(rows.action):
                self.keep(rows)
        self.returns = own
        pin(memory, len(logged.action))

    def learn_once(self) -> float:
        memory = self.agent.memory
        sample = memory.sample(self.agent.batch_size)
        self.adapt_inputs()
        loss, priorities = self.learn_from(sample)
        if type(loss) is not float:
            loss = math.nan if loss is None else float(np.mean(np.asarray(loss)))
        if memory.sampler.prioritized:
            memory.update_priorities(sample.ids, priorities)
        self.count_update(loss)
        return loss

    def learn_from(self, sample: Sample) -> tuple[Any, Any]:
        """The loss, and the priorities if the sampler needs them."""
        memory, adapter = self.agent.memory, self.adapter
        checked, turns = is_own(memory.sample), self.opponent_next(sample)
        loss = adapter.learn(self.scaled(sample), checked, turns)
        return loss, adapter.priorities() if memory.sampler.prioritized else None
