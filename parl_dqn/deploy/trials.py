"""Observations to check an export on: as its graph takes them, and as the agent's model does."""

import copy
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from parl_dqn._common import replacing
from parl_dqn.agents.evaluation import lent
from parl_dqn.agents.policy import Policy
from parl_dqn.deploy.graph import Normalizer, input_layout
from parl_dqn.env.layers import single_env_in
from parl_dqn.env.spaces import ObservationEncoder
from parl_dqn.env.statistics import EnvStatistics
from parl_dqn.env.task import NoEnv
from parl_dqn.evaluation.episodes import Episode
from parl_dqn.evaluation.players import Match, Rule
from parl_dqn.evaluation.playing import play_episodes
from parl_dqn.sources.source import Source

_BATCH_SIZES = (1, 3, 32)
_WIDEST_RANGE = 1e6  # bounds further apart than this stand for "no bound"
_EPISODES, _STEPS = 2, 32


class Trial(NamedTuple):
    given: np.ndarray
    encoded: np.ndarray
    real: bool = False


def random_trials(encode: ObservationEncoder, normalizer: Normalizer | None) -> list[Trial]:
    trials = []
    for size in _BATCH_SIZES:
        space: Any = copy.deepcopy(encode.space)
        space.seed(size)
        _narrow(space)
        observations = raw = [space.sample() for _ in range(size)]
        if normalizer is not None:
            raw = [np.float32(obs / normalizer.factor + normalizer.mean) for obs in observations]
            observations = [(obs - normalizer.mean) * normalizer.factor for obs in raw]
        trials.append(_trial(encode, raw, observations))
    return trials


def real_trials(policy: Policy, source: Source) -> list[Trial]:
    """From the first steps of the policy in the environment, if one can be played alone."""
    if (env := single_env_in(source.task.env)) is None or isinstance(env, NoEnv):
        return []
    encode, actions = policy.encoder, policy.actions
    under: list[Any] = []  # what NormalizeObservation was given
    raw, observations = [], []

    def act(obs: Any, mask: Any) -> Any:
        frames = np.size(obs) // np.size(under[-1]) if under else 1
        if not under or len(under) >= frames:  # the first stacks are padded
            raw.append(np.reshape(under[-frames:], np.shape(obs)) if under else copy.deepcopy(obs))
            observations.append(copy.deepcopy(obs))
        source.task.has_masks |= mask is not None
        return actions.only(policy(encode(obs)[None], actions.mask(mask)))

    with lent(source, env), ExitStack() as stack:
        for wrapper in EnvStatistics(env).holders("obs_rms")[:1]:
            stack.enter_context(
                replacing.attribute(wrapper, "observation", _noting(wrapper, under))
            )
        for seed in range(_EPISODES):
            under.clear()
            play_episodes(env, Match(Rule(act, actions)), [Episode(seed)], _STEPS)
    if not raw:
        return []
    return [_trial(encode, raw, observations)._replace(real=True)]


def _noting(wrapper: Any, seen: list[Any]) -> Any:
    normalize = wrapper.observation

    def observation(obs: Any) -> Any:
        seen.append(np.array(obs))
        return normalize(obs)

    return observation


def _trial(encode: ObservationEncoder, raw: list[Any], observations: list[Any]) -> Trial:
    encoded = np.stack([encode(obs) for obs in observations])
    return Trial(np.array(raw, input_layout(encode)[1]) if encode.is_box else encoded, encoded)


def _narrow(space: spaces.Space) -> None:
    """Bounds such as the largest float32 would give samples that overflow any network."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _narrow(part)
    elif isinstance(space, spaces.Box):
        wide = space.high / 2 - space.low / 2 > _WIDEST_RANGE / 2
        low, high = (np.clip(end, space.low / 1, space.high / 1) for end in (-3, 3))
        space.low = np.where(wide, low, space.low).astype(space.dtype)
        space.high = np.where(wide, high, space.high).astype(space.dtype)
