"""Telling a `Recurrent` what each action has earned, as R2D2 does.

The action's fixed code, times the reward less the usual one, is added to the state. So the model's
inputs stay those of the environment, and to be told nothing is to be told of a usual reward.
"""

from typing import Any

import numpy as np

from parl_dqn.core.algorithm import models_of
from parl_dqn.env.task import Task
from parl_dqn.models.network import is_untrained
from parl_dqn.models.normalized import network_of, spread_of
from parl_dqn.models.recurrent import Recurrent

_LIMIT = 3.0  # in standard deviations


def can_be_told(model: Any, task: Task) -> bool:
    model, single = network_of(model), not (task.is_game or task.actions.branches)
    return single and type(model) is Recurrent and is_untrained(model)


def start_feedback(alg: Any, rewards: np.ndarray, clipped: bool) -> None:
    """`rewards` are those of the warm-up, as they are stored."""
    model, mean = network_of(alg.model), rewards.mean(dtype=float)
    codes = np.random.default_rng(0).choice([-0.25, 0.25], (model.act_dim + 1, model.state_size))
    codes = codes[1:] + codes[0] / 2  # the shared part tells of the reward alone
    codes[:, model.state_size // 2 + 1 :] = 0  # the other units are left in peace
    usual = np.array([mean, 1 / spread_of(mean, rewards.var(dtype=float)), clipped])
    for network in map(network_of, models_of(alg).values()):
        if type(network) is Recurrent:
            network.set_optional_weight("action_codes", codes)
            network.set_optional_weight("usual_reward", usual)


def feedback_for(alg: Any, actions: Any, rewards: Any) -> Any:
    """What to add to the state after each of those steps; 0 for a model that is not told."""
    model = network_of(alg.model)
    if not isinstance(model, Recurrent) or model.action_codes is None or model.usual_reward is None:
        return 0
    mean, factor, clipped = model.usual_reward.numpy()
    rewards = np.asarray(np.sign(rewards) if clipped else rewards, np.float32)
    surprise = np.clip((rewards - mean) * factor, -_LIMIT, _LIMIT)
    return model.action_codes.numpy()[actions] * surprise[..., None]
