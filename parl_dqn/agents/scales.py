"""When an agent fits its inputs, its rewards and C51's range to the memory, and what it found."""

from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError, positive_number, whole_number
from parl_dqn.agents.feedback import can_be_told, start_feedback
from parl_dqn.agents.input_scaling import (
    can_be_centered,
    center_images,
    start_scaling,
    statistics_are_due,
    statistics_of,
    unscaled_numbers,
    untrained_paths,
    update_statistics,
)
from parl_dqn.agents.reward_scaling import (
    at_goals,
    learnt_rewards,
    rescaled_rewards,
    reward_scale_for,
    rewards_of,
    shrink_values,
)
from parl_dqn.agents.value_range import widened
from parl_dqn.algorithms import C51
from parl_dqn.env.task import Task
from parl_dqn.memory import ReplayMemory
from parl_dqn.memory.record import Rows
from parl_dqn.models.network import checksum
from parl_dqn.settings.schema import Settings

_UPDATES_BETWEEN_LOOKS = 250  # at the rewards in the memory; more for a large one


class Scales:
    """The memory keeps raw rewards. `reward_scale` is None until the first one is learnt from."""

    def __init__(self, alg: Any, task: Task, options: Settings, follows_rewards: bool) -> None:
        model = alg.model
        self.finds_reward_scale = options.reward_scale == "auto"
        self.reward_scale: Any = None if self.finds_reward_scale else options.reward_scale
        self._follows_rewards = follows_rewards
        self._normalized = 0  # the id up to which the model's statistics have seen the memory
        # At the first update. Weights from anywhere else go with their inputs as they are.
        centers = options.center_images and can_be_centered(model)
        self._to_center = untrained_paths(model) if centers else []
        normalizes = options.normalize_obs and not task.statistics.of_observations
        self._readings = unscaled_numbers(model, task.encoder.for_model) if normalizes else None
        self._shows_rewards = options.show_rewards and can_be_told(model, task)
        waits = self._to_center or self._readings is not None or self._shows_rewards
        self._first_weights = checksum(model) if waits or isinstance(alg, C51) else None
        able = self._readings is not None or statistics_of(model) is not None
        if options.normalize_obs is True and normalizes and not able:
            raise InputError("normalize_obs needs an untrained MLP here, or else make_agent")

    def state_dict(self, model: Any) -> dict[str, Any]:
        """Empty where nothing is scaled."""
        state = {"first weights": self._first_weights}
        if statistics_of(model) is not None:
            state["normalized"] = self._normalized
        scale = {} if self.reward_scale == 1 else {"reward_scale": self.reward_scale}
        return scale | {name: value for name, value in state.items() if value is not None}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        scale = state.get("reward_scale", 1.0)
        self.reward_scale = None if scale is None else positive_number("its reward_scale", scale)
        self._normalized = whole_number("its count of observations", state.get("normalized", 0), 0)
        self._first_weights = state.get("first weights")

    def scale_rewards(self, memory: ReplayMemory, rows: Rows) -> None:
        if self.reward_scale != 1:
            if self.reward_scale is None and rows["reward"].any():  # zeros are right at any scale
                self.reward_scale = reward_scale_for(memory)
            rows["reward"] = rows["reward"] * np.float32(self.reward_scale or 1)

    def fit(self, agent: Any, updates: int) -> None:
        """Before each update."""
        alg, memory = agent.alg, agent.memory
        untrained = self._first_weights is not None and checksum(alg.model) == self._first_weights
        if untrained:
            if self._to_center:
                center_images(alg, memory, self._to_center)
            if self._readings is not None:
                start_scaling(alg, self._readings)
            if self._shows_rewards:
                start_feedback(alg, rewards_of(memory)[0], agent.clip_rewards)
        self._first_weights = None
        if statistics_are_due(memory, self._normalized):
            self._normalized = update_statistics(alg, memory, self._normalized)
        if updates % (_UPDATES_BETWEEN_LOOKS * (1 + len(memory) // 50_000)) == 0:
            self.follow_rewards(alg, memory, untrained)

    def follow_rewards(self, alg: Any, memory: ReplayMemory, untrained: bool = False) -> None:
        if self.finds_reward_scale and self._follows_rewards and (old := self.reward_scale):
            self.reward_scale = rescaled_rewards(memory, old)
            if self.reward_scale < old:
                shrink_values(alg, self.reward_scale / old)
        if isinstance(alg, C51) and alg.open_ends and learnt_rewards(memory)[0].any():
            scale = self.reward_scale = self.reward_scale or reward_scale_for(memory)
            now = (alg.v_min / scale, alg.v_max / scale)
            if untrained:  # nothing rests on it yet
                now = 0.0, 0.0
            low, high = widened(memory.step_ring, alg.gamma, now, at_goals(memory))
            if (low, high) != now:
                found = {"v_min": low * scale, "v_max": high * scale}
                found = {name: found[name] for name in alg.open_ends}
                if found.get("v_min", alg.v_min) < found.get("v_max", alg.v_max):
                    vars(alg).update(found)
