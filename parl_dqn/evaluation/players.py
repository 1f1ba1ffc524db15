"""Who picks the actions of an evaluation."""

import copy
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError, number_in, whole_number
from parl_dqn.env.actions import Actions, random_actions, require_legal_action

_CHANCE = 1  # sets the players' random numbers apart from the environment's, which has that seed


class Player:
    """It takes the environment's own observations and masks, and gives its own actions."""

    def begin(self) -> None:
        """An episode begins."""

    def act(self, obs: Any, mask: Any) -> Any:
        """None stands for a random legal action."""

    def watch(self, obs: Any, mask: Any) -> None:
        """It is its turn, but chance moves for it."""

    def hear(self, action: Any, reward: Any) -> None:
        """What the latest action has earned."""


RANDOM = Player()


class Rule(Player):
    """A user's function of the observation, and of the mask if it takes that."""

    def __init__(self, function: Callable[..., Any], actions: Actions, name: str = "") -> None:
        self._function, self._actions = function, actions
        self._name = name or f"the rule {getattr(function, '__name__', type(function).__name__)}"
        self._arguments = _arguments_of(function, self._name)

    def act(self, obs: Any, mask: Any) -> Any:
        actions, legal, given = self._actions, self._actions.mask(mask), mask
        if legal is not None and not actions.branches:
            mask = legal[0].copy()  # of truth values: zeros and ones would index by position
        action = self._function(*(obs, mask)[: self._arguments])
        try:
            action = actions.checked(action)
        except InputError as error:
            raise InputError(f"{self._name} must return an action, but {error}") from None
        if not actions.is_legal(action, given):
            raise InputError(f"{self._name} chose illegal action {action}")
        return action


def _arguments_of(function: Callable[..., Any], name: str) -> int:
    """A second parameter with a default, as in `lambda obs, limit=3`, is not for the mask."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # a compiled function may have none
        return 2
    second = [*signature.parameters.values()][1:2]
    is_own = any(p.default is not p.empty and p.default is not None for p in second)
    for count in (1,) if is_own else (2, 1):
        with suppress(TypeError):
            signature.bind(*[None] * count)
            return count
    raise InputError(f"{name} must take (obs, mask), not {signature}")


class Constant(Player):
    """Always the action of that index, in each branch; or else the next one that is legal."""

    def __init__(self, index: int, actions: Actions) -> None:
        self._actions, sizes = actions, actions.branches or [actions.count]
        liking = [-((np.arange(size) - min(index, size - 1)) % size) for size in sizes]
        self._liking = np.concatenate(liking)[None].astype(float)
        best = actions.best(self._liking)
        self.action, self.numbers = actions.only(best), actions.as_numbers(best[0]).tolist()

    def act(self, obs: Any, mask: Any) -> Any:
        if (legal := self._actions.mask(mask)) is None:
            return copy.deepcopy(self.action)
        require_legal_action(self._actions, legal)
        return self._actions.only(self._actions.best(np.where(legal, self._liking, -np.inf)))


class Match:
    """A player, and in a game its opponent. Chance makes `epsilon` of the player's moves, and the
    first `opening` moves of both.
    """

    def __init__(
        self, player: Player, epsilon: float = 0.0, opponent: Player | None = None, opening: int = 0
    ) -> None:
        self.player, self._opponent = player, opponent or RANDOM
        self.needs_a_game = bool(opponent or opening)
        self._epsilon = number_in("epsilon", epsilon, 0, 1)
        self._opening = whole_number("opening", opening, 0)

    def begin(self, seed: int, actions: Actions) -> None:
        self._actions, self._moves = actions, 0
        self._rng = np.random.default_rng([seed, _CHANCE])
        self.player.begin()
        self._opponent.begin()

    def move(self, by_opponent: bool, obs: Any, mask: Any) -> Any:
        player, action = self._opponent if by_opponent else self.player, None
        self._moves += 1
        explores = self._epsilon and not by_opponent and self._rng.random() < self._epsilon
        if explores or self._moves <= self._opening:
            player.watch(obs, mask)
        else:
            action = player.act(obs, mask)
        if action is not None:
            return action
        return self._actions.only(
            random_actions(1, self._actions, self._actions.mask(mask), self._rng)
        )
