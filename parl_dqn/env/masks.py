"""Finding which actions are legal: in `info`, in the observation, or by `action_masks()`."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv, VectorEnv

from parl_dqn.env.layers import layers_of, workers_have
from parl_dqn.env.make import spaces_of

KEY, _METHOD = "action_mask", "action_masks"
_MASK_SPACES = spaces.Box, spaces.MultiBinary, spaces.MultiDiscrete


def holds_mask(observations: spaces.Space, actions: Any) -> bool:
    part = observations.spaces.get(KEY) if isinstance(observations, spaces.Dict) else None
    return isinstance(part, _MASK_SPACES) and part.shape[-1:] == (actions.n,)


class MaskFinder:
    """`beyond_info` says whether the environment has either of the other two ways."""

    def __init__(self, env: Any) -> None:
        observations, actions = spaces_of(env)
        self._count, self._in_obs = int(actions.n), holds_mask(observations, actions)  # type: ignore[attr-defined]
        self._owner = next((layer for layer in layers_of(env) if _answers(layer, actions)), None)
        self.beyond_info = self._in_obs or self._owner is not None

    def in_observation(self, obs: Any) -> Any:
        """Of a stack of observations, the newest one's."""
        return np.reshape(obs[KEY], (-1, self._count))[-1] if self._in_obs else None

    def find(self, obs: Any, info: Any, terminal: bool = False) -> Any:
        """For one environment. A finished game is not asked, as it may have no answer."""
        mask = info.get(KEY)
        if mask is not None or not self.beyond_info or terminal:
            return mask
        return self.in_observation(obs) if self._in_obs else getattr(self._owner, _METHOD)()

    def find_all(self, obs: Any) -> Any:
        """[N, A], for a vector environment that has them `beyond_info`."""
        if self._in_obs:
            return np.reshape(obs[KEY], (len(obs[KEY]), -1, self._count))[:, -1]
        owner: Any = self._owner
        return getattr(owner, _METHOD)() if hasattr(owner, _METHOD) else owner.call(_METHOD)


def _answers(layer: Any, actions: Any) -> bool:
    """Under a wrapper that changes the actions, its masks would be for others."""
    if isinstance(layer, SyncVectorEnv):
        has = any(_answers(inner, actions) for inner in layers_of(layer.envs[0]))
    else:
        has = callable(getattr(layer, _METHOD, None)) or workers_have(layer, _METHOD)
    name = "single_action_space" if isinstance(layer, VectorEnv) else "action_space"
    return has and getattr(getattr(layer, name, None), "n", None) == actions.n
