"""An export is told no rewards, so a recurrent policy that goes by them cannot be exported."""

import numpy as np

from parl_dqn._common import replacing
from parl_dqn._common.errors import InputError
from parl_dqn.agents.dqn_agent import DQNAgent
from parl_dqn.env.layers import single_env_in
from parl_dqn.env.task import NoEnv
from parl_dqn.models.normalized import network_of

_EPISODES, _STEPS = 30, 1000
_SURE, _MATTERS = 3.0, 0.05  # in standard errors, and as a share of the score


def require_no_need_of_rewards(agent: DQNAgent) -> None:
    task, model = agent.training_loop.task, network_of(agent.alg.model)
    codes = getattr(model, "action_codes", None)
    if codes is None or (env := single_env_in(task.env)) is None or isinstance(env, NoEnv):
        return
    told = agent.evaluate(env, _EPISODES, seed=0, max_steps=_STEPS)
    with replacing.attribute(task, "feedback", lambda actions, rewards: 0):
        untold = agent.evaluate(env, _EPISODES, seed=0, max_steps=_STEPS)
    lost = np.subtract(told.returns, untold.returns)
    if lost.mean() > max(_SURE * lost.std() / _EPISODES**0.5, _MATTERS * abs(told.mean)):
        raise InputError(
            f"this policy scores {told.mean:.3g} if it is told its rewards, and {untold.mean:.3g} "
            "without, as an export would be; put the last action and reward into the observation, "
            "and train with show_rewards off"
        )
