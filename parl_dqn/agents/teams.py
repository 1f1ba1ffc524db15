"""What a team needs of an algorithm and of the other settings."""

import inspect
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn.algorithms import QMIX, VDN
from parl_dqn.env.task import Task
from parl_dqn.env.team_spaces import TeamEncoder
from parl_dqn.memory.record import Rows
from parl_dqn.settings.algorithm_presets import learns_from


def team_arguments(kind: type, task: Task) -> dict[str, int]:
    """For the constructor of an algorithm that mixes."""
    if not issubclass(kind, VDN):
        return {}
    if not task.agents:
        raise InputError(f"{kind.__name__} is for a team, so env must be a PettingZoo ParallelEnv")
    if not issubclass(kind, QMIX):
        return {"agents": task.agents}
    agents, size = TeamEncoder(task.observation_space).shape
    return {"agents": agents, "state_dim": task.show_state() or agents * size}


def join_team(alg: Any, task: Task) -> None:
    for name, size in team_arguments(type(alg), task).items():
        if (own := getattr(alg.mixer if name == "state_dim" else alg, name)) != size:
            raise InputError(f"{type(alg).__name__} has {name}={own}, but the team needs {size}")
    kinds = [parameter.kind for parameter in inspect.signature(alg.learn).parameters.values()]
    if isinstance(alg, VDN) and inspect.Parameter.VAR_KEYWORD not in kinds:
        raise InputError(f"{type(alg).__name__}.learn must take **columns, and pass them on")
    if isinstance(alg, VDN) and alg.value_scaling and alg.value_scaling.horizons:
        raise InputError(f"{type(alg).__name__} mixes the values of one gamma, so no horizons")
    if task.agents and task.remote_source:
        raise InputError("actors cannot play a team; give it num_envs")
    if task.agents and learns_from(alg) != "replay":
        raise InputError("a team learns from a replay memory, and PQN has none")


def require_learnable_rewards(alg: Any, rows: Rows) -> None:
    """An independent learner's return ends where it leaves.

    What it is paid as it joins comes before its first action, so it is part of no Q-value.
    """
    if (
        not isinstance(alg, VDN)
        and rows["agent_rewards"][~(rows["present"] | rows["next_present"])].any()
    ):
        raise InputError(
            "an agent is paid while it is not in env.agents, which it cannot learn from by itself; "
            "use algo vdn or qmix, or keep it among the agents until its last reward"
        )
