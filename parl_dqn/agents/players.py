"""Who picks the actions of an evaluation."""

from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError, number_in, whole_number
from parl_dqn.agents.evaluation import Player
from parl_dqn.agents.exploration import random_actions
from parl_dqn.agents.loop import Loop


class Players:
    """`act` is the agent's. `opponent` is None unless the environment is a game."""

    def __init__(
        self,
        loop: Loop,
        rng: np.random.Generator,
        epsilon: float,
        opponent: Any,
        opening: int,
    ) -> None:
        self._loop, self._rng, self._moves = loop, rng, 0
        self._epsilon = number_in("epsilon", epsilon, 0, 1)
        self._opening = whole_number("opening", opening, 0)
        self._other = getattr(opponent, "predict", opponent)
        # An agent that plays itself has a state for each side.
        self._rival: Loop | None = getattr(opponent, "training_loop", None)
        self._rivals_state = (
            None if self._rival is None or self._rival.state is None else self._rival.state.copy()
        )
        if not loop.task.is_game and (opponent is not None or opening):
            raise InputError("an opponent or an opening needs a game of two players")
        if not (opponent is None or callable(self._other)):
            raise InputError(f"opponent must be an agent or a function, not {opponent!r}")
        self.hear = loop.show_reward
        self.opponent: Player | None = self._answer if loop.task.is_game else None

    def begin(self) -> None:
        self._moves = 0
        for state in (self._loop.state, self._rivals_state):
            if state is not None:
                state[:] = 0

    def act(self, obs: Any, mask: Any) -> Any:
        if self._opens() or (self._epsilon and self._rng.random() < self._epsilon):
            if self._loop.state is not None:  # it must still see every observation
                self._predict(obs, mask)
            return self._at_random(mask)
        return self._predict(obs, mask)

    def _answer(self, obs: Any, mask: Any) -> Any:
        if self._opens() or self._other is None:
            if self._rivals_state is not None:
                self._rivals_move(obs, mask)
            return self._at_random(mask)
        action, actions = self._rivals_move(obs, mask), self._loop.task.actions
        index, legal = actions.index(action), actions.mask(mask)
        if legal is not None and not actions.allows(legal, index):
            raise InputError(f"the opponent chose illegal action {action}")
        return actions.for_env(index)

    def _rivals_move(self, obs: Any, mask: Any) -> Any:
        if self._rival is None:
            return self._other(obs, mask)
        with self._rival.state_kept():
            self._rival.state = self._rivals_state
            return self._rival.ask(self._other, obs, mask)

    def _opens(self) -> bool:
        self._moves += 1
        return self._moves <= self._opening

    def _predict(self, obs: Any, mask: Any) -> Any:
        return self._loop.ask(self._loop.agent.predict, obs, mask)

    def _at_random(self, mask: Any) -> Any:
        actions = self._loop.task.actions
        return actions.only(random_actions(1, actions, actions.mask(mask), self._rng))
