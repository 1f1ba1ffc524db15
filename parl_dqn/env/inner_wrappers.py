"""Wrappers that go between a user's own, where one of those would lose something."""

import copy
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import DelayObservation, FrameStackObservation

from parl_dqn._common.info_keys import ACTION_MASK
from parl_dqn.env.layers import is_users_layer, layers_of
from parl_dqn.env.masks import holds_mask


def add_inner_wrappers(env: Any) -> Any:
    for layer in layers_of(env):
        if isinstance(layer, FrameStackObservation | DelayObservation):  # they keep observations
            layer.env = _copying(layer.env)
        elif isinstance(layer, SyncVectorEnv) and layer is not env:
            if getattr(layer, "autoreset_mode", None) is AutoresetMode.SAME_STEP:  # and so does it
                layer.envs[:] = map(_copying, layer.envs)
        elif isinstance(layer, gymnasium.Wrapper) and not isinstance(layer.env, _MaskInInfo):
            inside, outside = (
                holds_mask(x.observation_space, layer.env.action_space) for x in (layer.env, layer)
            )
            if inside and not outside:
                layer.env = _MaskInInfo(layer.env)
    return env


def _copying(env: Any) -> Any:
    needless = isinstance(env, _Copied) or not any(map(is_users_layer, layers_of(env)))
    return env if needless else _Copied(env)


class _Copied(gymnasium.ObservationWrapper, gymnasium.utils.RecordConstructorArgs):
    """An environment may return one array or dict again and again, and change it in place."""

    def __init__(self, env: Any) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def observation(self, observation: Any) -> Any:
        return copy.deepcopy(observation)


class _MaskInInfo(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Under a wrapper that flattens the observation, or drops its mask."""

    def __init__(self, env: Any) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def reset(self, **options: Any) -> Any:
        obs, info = self.env.reset(**options)
        return obs, {ACTION_MASK: copy.deepcopy(obs[ACTION_MASK]), **(info or {})}

    def step(self, action: Any) -> Any:
        obs, *rest, info = self.env.step(action)
        return obs, *rest, {ACTION_MASK: copy.deepcopy(obs[ACTION_MASK]), **(info or {})}
