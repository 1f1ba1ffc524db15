"""A team's observations: those of each agent, with which agent it is, as the rows of one array."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from parl_dqn._common.errors import InputError
from parl_dqn.env.spaces import ObservationEncoder

AGENT_ID, OBSERVATION = "agent_id", "observation"


class ByAgent(spaces.Dict):
    """One space for each of a team's agents. A value may lack those that are not there."""


def one_of_team(space: Any) -> Any:
    """Each agent's, for a team. Any other space is its own."""
    return next(iter(space.values())) if isinstance(space, ByAgent) else space


def model_space(space: Any) -> Any:
    """What a model is built for. Agents share one, so it is told whose observation it gets."""
    if not isinstance(space, ByAgent):
        return space
    parts = own.spaces if isinstance(own := one_of_team(space), spaces.Dict) else {OBSERVATION: own}
    return spaces.Dict({AGENT_ID: spaces.Discrete(len(space)), **parts})


class TeamEncoder(ObservationEncoder):
    """Gives [agents, size], with zeros for an agent that is not there."""

    space: ByAgent

    def __init__(self, space: ByAgent) -> None:
        super().__init__(space, "own")
        self._member = ObservationEncoder(model_space(space), "own")
        self._is_dict, self._leaves = isinstance(one_of_team(space), spaces.Dict), []
        self._rows = {agent: row for row, agent in enumerate(space)}
        self.shape = len(space), *self._member.shape

    @property
    def for_model(self) -> ObservationEncoder:
        return self._member

    def _flatten(self, obs: Any) -> np.ndarray:
        if not isinstance(obs, Mapping) or obs.keys() - self._rows.keys():
            agents = ", ".join(map(str, self._rows))
            raise InputError(f"a team's observation is a dict from {agents}, not {obs!r:.80}")
        out = np.zeros(self.shape, np.float32)
        for agent, own in obs.items():
            if own is None:  # it has been terminated
                continue
            parts = own if self._is_dict and isinstance(own, Mapping) else {OBSERVATION: own}
            out[self._rows[agent]] = self._member({AGENT_ID: self._rows[agent], **parts})
        return out
