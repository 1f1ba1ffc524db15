"""Playing whole episodes."""

import copy
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from parl_dqn._common.errors import InputError, whole_number
from parl_dqn._common.info_keys import OPPONENT_NEXT
from parl_dqn.env import protocol
from parl_dqn.env.games import is_game
from parl_dqn.env.layers import wrapper_attribute
from parl_dqn.env.masks import MaskFinder
from parl_dqn.env.mixed_actions import actions_of
from parl_dqn.env.streams import Streams
from parl_dqn.evaluation.episodes import Episode
from parl_dqn.evaluation.players import Match
from parl_dqn.evaluation.result import Evaluation
from parl_dqn.memory.checks import checked_reward

_LEAST_CAP = 10_000


class Step(NamedTuple):
    episode: int
    seed: int
    step: int
    action: Any
    reward: float
    terminated: bool
    truncated: bool
    info: Any


def step_cap(env: Any, max_steps: int | None, longest_episode: int = 0) -> int:
    """An episode that never ends must be cut, but not one of a length that training saw end."""
    if max_steps is not None:
        return whole_number("max_steps", max_steps)
    return wrapper_attribute(env, "_max_episode_steps") or max(_LEAST_CAP, 2 * longest_episode)


def play_episodes(
    env: Any,
    match: Match,
    episodes: Iterable[Episode],
    max_steps: int,
    *,
    budget: float = math.inf,
    on_step: Callable[[Step], Any] | None = None,
) -> Evaluation:
    """In a game, the player moves first in the even episodes.

    After `budget` steps in all it returns the episodes that it has finished.
    """
    result, masks, actions = Evaluation(), MaskFinder(env), actions_of(env.action_space)
    getattr(env.unwrapped, "np_random", None)  # which makes it, so that it is found
    game, streams = is_game(env), Streams(env)
    if not game and match.needs_a_game:
        raise InputError("an opponent or an opening needs a game of two players")
    with streams.kept():
        for number, (seed, options) in enumerate(episodes):
            streams.seed(seed)
            obs, info = protocol.reset(env, seed, copy.deepcopy(options))
            match.begin(seed, actions)
            score, length, ended, by_opponent = 0.0, 0, False, game and number % 2 == 1
            while not ended and length < max_steps:
                if length >= budget:
                    return result
                action = match.move(by_opponent, obs, masks.find(obs, info))
                obs, reward, terminated, truncated, info = protocol.step(
                    env, actions.as_sampled(action)
                )
                reward = checked_reward(reward)
                score += -reward if by_opponent else reward
                match.player.hear(action, reward)
                if on_step:
                    on_step(Step(number, seed, length, action, reward, terminated, truncated, info))
                length, ended = length + 1, terminated or truncated
                if game and info[OPPONENT_NEXT]:
                    by_opponent = not by_opponent
            budget -= length
            result.add(score, length, not ended, seed, info)
    return result
