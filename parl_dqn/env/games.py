"""A PettingZoo game of two players who take turns, as one environment that plays both sides."""

import copy
import math
from collections import deque
from typing import Any

import gymnasium
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

from parl_dqn._common.errors import InputError
from parl_dqn._common.info_keys import OPPONENT_NEXT
from parl_dqn.env.layers import layers_of
from parl_dqn.env.teams import teams_in

_EVEN_GAMES = 30  # in a row, from which on the players are taken to be a team


def is_pettingzoo(env: Any) -> bool:
    return any(kind.__module__.startswith("pettingzoo.") for kind in type(env).__mro__)


def pettingzoo_name(env: Any) -> str | None:
    """The id or the module, if a setting's `env` names or is one of PettingZoo's own games."""
    name = (
        env if isinstance(env, str) else getattr(getattr(env, "unwrapped", env), "__module__", "")
    )
    if str(name).endswith((":parallel_env", ".utils.conversions")) or teams_in(env):  # a team
        return None
    return name.replace("-", "_") if str(name).startswith(("pettingzoo.", "pettingzoo:")) else None


def is_game(env: Any) -> bool:
    return any(isinstance(layer, TwoPlayerGame) for layer in layers_of(env))


class TwoPlayerGame(gymnasium.Env):
    """It shows what the player to move sees, and rewards the one who has just moved.

    That reward is the mover's less the other's, and half of that if both are paid.
    """

    def __init__(self, env: Any) -> None:
        if getattr(env, "metadata", {}).get("is_parallelizable"):
            raise InputError(
                "self-play needs a game whose players take turns, and these move at the same "
                "time, as its metadata says; to train them as a team, give its parallel_env"
            )
        self.env, self.players = env, tuple(env.possible_agents)
        if len(self.players) != 2:
            raise InputError(f"self-play needs a game of two players, not {len(self.players)}")
        for name in ("observation_space", "action_space"):
            first, second = map(getattr(env, name), self.players)
            if first != second:
                raise InputError(f"one network plays both sides, so they need the same {name}")
            setattr(self, name, first)
        self.metadata = {"render_modes": [], **getattr(env, "metadata", {})}
        self.render_mode = getattr(self.unwrapped, "render_mode", None)
        self._even_games: float = 0  # -inf once one player has been paid more than the other

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.env.reset(seed=seed, options=options)
        return self._seen_by(self.env.agent_selection)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        game, mover = self.env, self.env.agent_selection
        game.step(action)
        own, others = (
            game.rewards.get(p, 0) for p in (mover, self.players[mover == self.players[0]])
        )
        playing = [p for p in game.agents if not (game.terminations[p] or game.truncations[p])]
        if playing and game.agent_selection not in playing:
            game.step(None)  # as a player must whose game is over, before the other can go on
        obs, info = self._seen_by(game.agent_selection)
        info[OPPONENT_NEXT] = game.agent_selection != mover
        self._require_rivals(own, others, not playing)
        terminated = not playing and any(game.terminations.values())
        reward = (own - others) / (2 if own and others else 1)
        return obs, reward, terminated, not playing and not terminated, info

    def _require_rivals(self, own: float, others: float, ended: bool) -> None:
        self._even_games += -math.inf if own != others else bool(own and ended)
        if self._even_games >= _EVEN_GAMES:
            raise InputError(
                f"both players got the same rewards in {_EVEN_GAMES} games, but self-play learns "
                "from their difference; it is for rivals, not for a team"
            )

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _seen_by(self, player: str) -> tuple[Any, dict[str, Any]]:
        return self.env.observe(player), dict(self.env.infos.get(player) or {})


class PlayersHistory(gymnasium.Wrapper):
    """Stacks the last observations of the player to move. The other's never mix with them."""

    def __init__(self, env: gymnasium.Env, stack_size: int) -> None:
        super().__init__(env)
        self.stack_size, self._stacks = stack_size, [deque[Any](), deque[Any]()]
        self.observation_space = batch_space(env.observation_space, stack_size)

    def reset(self, **options: Any) -> Any:
        obs, info = self.env.reset(**options)
        self._stacks = [deque(maxlen=self.stack_size) for _ in range(2)]
        return self._stacked(obs), info

    def step(self, action: Any) -> Any:
        obs, *rest, info = self.env.step(action)
        if info[OPPONENT_NEXT]:
            self._stacks.reverse()
        return self._stacked(obs), *rest, info

    def _stacked(self, obs: Any) -> Any:
        space, stack = self.env.observation_space, self._stacks[0]
        stack.extend([copy.deepcopy(obs)] * (1 if stack else self.stack_size))
        empty: Any = create_empty_array(space, self.stack_size)
        return concatenate(space, stack, empty)
