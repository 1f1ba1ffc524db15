"""A PettingZoo game of two players who take turns, as one environment that plays both sides."""

from typing import Any

import gymnasium

from parl_dqn._common.errors import InputError
from parl_dqn.env.layers import layers_of

OPPONENT_NEXT = "opponent_next"  # in `info`: whether the observation is the other player's


def is_pettingzoo(env: Any) -> bool:
    return any(kind.__module__.startswith("pettingzoo.") for kind in type(env).__mro__)


def pettingzoo_name(env: Any) -> str | None:
    """The id or the module, if a setting's `env` names or is one of PettingZoo's own games."""
    name = (
        env if isinstance(env, str) else getattr(getattr(env, "unwrapped", env), "__module__", "")
    )
    return name.replace("-", "_") if str(name).startswith(("pettingzoo.", "pettingzoo:")) else None


def is_game(env: Any) -> bool:
    return any(isinstance(layer, TwoPlayerGame) for layer in layers_of(env))


class TwoPlayerGame(gymnasium.Env):
    """It shows what the player to move sees, and rewards the one who has just moved.

    That reward is half the difference between the two players', so the game is zero-sum.
    """

    def __init__(self, env: Any) -> None:
        if not hasattr(env, "last"):
            raise InputError(
                "self-play needs a game whose players take turns, not PettingZoo's parallel kind"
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

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.env.reset(seed=seed, options=options)
        return self._seen_by(self.env.agent_selection)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        game, mover = self.env, self.env.agent_selection
        game.step(action)
        other, rewards = self.players[mover == self.players[0]], game.rewards
        obs, info = self._seen_by(game.agent_selection)
        info[OPPONENT_NEXT] = game.agent_selection != mover
        ends = any(game.terminations.values()), any(game.truncations.values())
        return obs, (rewards.get(mover, 0) - rewards.get(other, 0)) / 2, *ends, info

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _seen_by(self, player: str) -> tuple[Any, dict[str, Any]]:
        return self.env.observe(player), dict(self.env.infos.get(player) or {})
