"""A person against a run's policy, in the terminal."""

from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn._common.info_keys import OPPONENT_NEXT
from parl_dqn.agents.dqn_agent import DQNAgent
from parl_dqn.env.mixed_actions import actions_of

_VERDICTS = {1: "You lose.", 0: "A draw.", -1: "You win."}


class _Quit(Exception):
    pass


def play_person(agent: DQNAgent, games: int, **options: Any) -> None:
    """`options` are those of `evaluate`."""
    drawn = "ansi" in agent.env.metadata.get("render_modes", ())
    with agent.training_loop.task.make(**({"render_mode": "ansi"} if drawn else {})) as env:
        table = _Table(env, drawn)
        with suppress(_Quit, EOFError):
            agent.evaluate(table, games, opponent=table.ask, **options)


class _Table(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, drawn: bool) -> None:
        super().__init__(env)
        self._drawn, self._actions = drawn, actions_of(env.action_space)
        self._asked, self._score = False, 0.0

    def reset(self, **options: Any) -> Any:
        self._score = 0.0
        return self.env.reset(**options)

    def ask(self, obs: Any, mask: Any) -> Any:
        self._show(obs, True)
        actions, legal = self._actions, self._actions.mask(mask)
        prompt = "Your move, or q to stop: "
        if legal is not None and actions.branches is None:
            moves = " ".join(map(str, actions.for_env(legal[0].nonzero()[0])))
            prompt = f"Your move ({moves}), or q to stop: "
        while (typed := input(prompt).strip().lower()) not in ("q", "quit"):
            try:
                index = actions.index([*map(int, typed.replace(",", " ").split())])
                if legal is None or actions.allows(legal, index):
                    self._asked = True
                    return actions.for_env(index)
            except (InputError, ValueError):
                pass
            print("That is not a legal move.")
        raise _Quit

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = result = self.env.step(action)
        by_person, self._asked = self._asked, False
        self._score += -float(reward) if by_person else float(reward)
        if not by_person:
            print(f"The agent plays {action}.")
        if terminated or truncated:
            self._show(obs, by_person != info[OPPONENT_NEXT])
            print(_VERDICTS[int(np.sign(self._score))])
        return result

    def _show(self, obs: Any, persons_view: bool) -> None:
        seen = obs.get("observation", obs) if isinstance(obs, dict) else obs
        if self._drawn:
            print(self.env.render())
        elif isinstance(seen, np.ndarray) and seen.ndim == 3 and seen.shape[2] == 2:
            print(self._board(seen if persons_view else seen[..., ::-1]))
        else:
            print(seen)

    def _board(self, planes: np.ndarray) -> str:
        """PettingZoo's boards have a plane for the viewer's pieces, and one for the other's."""
        height, width, _ = planes.shape
        numbers = np.arange(self._actions.count) + np.min(self._actions.first)
        empty = numbers.reshape(height, width) if len(numbers) == height * width else "."
        free = np.asarray(empty, str)
        rows = np.where(planes[..., 0], "X", np.where(planes[..., 1], "O", free)).tolist()
        rows += [numbers.tolist()] if len(numbers) == width else []
        lines = ("".join(f"{cell:>3}" for cell in row) for row in rows)
        return "\n".join(["", *lines, "You are X."])
