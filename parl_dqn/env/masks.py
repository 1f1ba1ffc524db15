"""Finding which actions are legal: in `info`, in the observation, or by `action_masks()`."""

import inspect
import math
from typing import Any

import numpy as np
from gymnasium import ActionWrapper, spaces
from gymnasium.vector import SyncVectorEnv, VectorActionWrapper, VectorEnv

from parl_dqn._common.errors import InputError
from parl_dqn._common.info_keys import ACTION_MASK
from parl_dqn.env.layers import is_users_layer, layers_of, workers_have
from parl_dqn.env.make import spaces_of
from parl_dqn.env.team_spaces import ByAgent, one_of_team

_METHOD = "action_masks"
_MASK_SPACES = spaces.Box, spaces.MultiBinary, spaces.MultiDiscrete


def holds_mask(observations: spaces.Space, actions: Any) -> bool:
    part = observations.spaces.get(ACTION_MASK) if isinstance(observations, spaces.Dict) else None
    if parts := _parts(part, actions):
        sizes = [own.shape[-1:] if isinstance(own, _MASK_SPACES) else () for own in parts.values()]
        return all(sizes) and sum(size for (size,) in sizes) == _count(actions)
    return isinstance(part, _MASK_SPACES) and _count(actions) in np.cumprod(part.shape[::-1])


def _parts(mask: Any, actions: Any) -> dict[Any, Any]:
    """Of a mask's space, in the order of the actions; if it has one for each branch or part."""
    if isinstance(mask, spaces.Dict) and isinstance(actions, spaces.Dict):
        return {key: mask[key] for key in actions if key in mask.spaces}
    return dict(enumerate(mask)) if isinstance(mask, spaces.Tuple) else {}


class MaskFinder:
    """`beyond_info` says whether the environment has either of the other two ways."""

    def __init__(self, env: Any) -> None:
        observations, actions = spaces_of(env)
        self._count, self._owner = _count(actions), _owner_of_masks(env, actions)
        self._mapper = _mapper_of_actions(env)
        self._by_agent, own = isinstance(observations, ByAgent), one_of_team(observations)
        self._in_obs = self._mapper is None and holds_mask(own, one_of_team(actions))
        parts = _parts(self._in_obs and own[ACTION_MASK], actions)
        self._parts = {key: part.shape[-1] for key, part in parts.items()}
        self.beyond_info = self._in_obs or self._owner is not None
        if self.beyond_info:
            return
        if any(map(_has_method, layers_of(env))) or (self._mapper and _has_key(observations)):
            raise self._for_other_actions()
        if _has_key(observations):
            part = observations[ACTION_MASK]  # type: ignore[index]
            raise InputError(
                f'obs["{ACTION_MASK}"] is {part}, but a mask has an entry for each of the '
                f"{self._count} actions"
            )

    def in_info(self, found: Any) -> Any:
        """`found`, unless it is a mask for the actions under a wrapper that maps them."""
        if found is None or self._mapper is None:
            return found
        if self._owner is None:
            raise self._for_other_actions()
        return None

    def _for_other_actions(self) -> InputError:
        name = "a wrapper" if self._mapper is None else type(self._mapper).__name__
        return InputError(
            f"{name} changes the actions, so the environment's mask is for other ones; give that "
            "wrapper a method action_masks() for its own"
        )

    def in_observation(self, obs: Any) -> Any:
        """Of a stack of observations, the newest one's."""
        if self._in_obs and self._by_agent:
            return {agent: own[ACTION_MASK] for agent, own in obs.items()}
        return self._newest(obs[ACTION_MASK], 1)[0] if self._in_obs else None

    def find(self, obs: Any, info: Any, terminal: bool = False) -> Any:
        """For one environment. A finished game is not asked, as it may have no answer."""
        mask = self.in_info(info.get(ACTION_MASK))
        if mask is not None or not self.beyond_info or terminal:
            return mask
        return self.in_observation(obs) if self._in_obs else getattr(self._owner, _METHOD)()

    def find_all(self, obs: Any) -> Any:
        """[N, A], for a vector environment that has them `beyond_info`."""
        if self._in_obs:
            first = obs[ACTION_MASK][next(iter(self._parts))] if self._parts else obs[ACTION_MASK]
            return self._newest(obs[ACTION_MASK], len(first))
        owner: Any = self._owner
        return getattr(owner, _METHOD)() if hasattr(owner, _METHOD) else owner.call(_METHOD)

    def _newest(self, masks: Any, envs: int) -> np.ndarray:
        if not self._parts:
            return np.reshape(masks, (envs, -1, self._count))[:, -1]
        parts = [np.reshape(masks[k], (envs, -1, size))[:, -1] for k, size in self._parts.items()]
        return np.concatenate(parts, axis=1)


def _count(actions: Any) -> int:
    """Of a mask's entries. The space may be the gym package's, or none."""
    if isinstance(actions, spaces.Dict | spaces.Tuple):
        return sum(map(_count, actions.values() if isinstance(actions, spaces.Dict) else actions))
    if hasattr(actions, "nvec"):
        return int(actions.nvec.sum())
    if type(actions).__name__ == "MultiBinary":
        return 2 * math.prod(actions.shape)
    return int(getattr(actions, "n", 0))


def _owner_of_masks(env: Any, actions: Any) -> Any:
    """The outermost layer with that method. Under an action wrapper it would mask other actions."""
    for layer in layers_of(env):
        if isinstance(layer, SyncVectorEnv):
            return layer if _owner_of_masks(layer.envs[0], actions) is not None else None
        if _has_method(layer) or workers_have(layer, _METHOD):
            name = "single_action_space" if isinstance(layer, VectorEnv) else "action_space"
            return layer if _count(getattr(layer, name, None)) == _count(actions) else None
        if isinstance(layer, ActionWrapper | VectorActionWrapper):
            break
    return None


def _has_method(layer: Any) -> bool:
    try:
        inspect.signature(getattr(layer, _METHOD, None)).bind()  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    return True


def _has_key(space: Any) -> bool:
    return isinstance(space, spaces.Dict) and ACTION_MASK in space.spaces


def _mapper_of_actions(env: Any) -> Any:
    """A wrapper that only changes actions, with no other outside it that may mend the mask."""
    for layer in layers_of(env):
        if getattr(type(layer), "step", None) in (ActionWrapper.step, VectorActionWrapper.step):
            return layer
        if is_users_layer(layer):
            break
    return None
