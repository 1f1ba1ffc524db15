"""A PettingZoo `ParallelEnv`, as one environment whose step is that of the whole team."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from parl_dqn._common import info_keys as keys
from parl_dqn._common.arrays import as_numbers, require_finite
from parl_dqn._common.errors import InputError
from parl_dqn.env.layers import layers_of
from parl_dqn.env.team_spaces import ByAgent, one_of_team

_RESULTS = {
    "reset": ("observations", "infos"),
    "step": ("observations", "rewards", "terminations", "truncations", "infos"),
}


def teams_in(env: Any) -> list["Team"]:
    return [layer for layer in layers_of(env) if isinstance(layer, Team)]


class Team(gymnasium.Env):
    """Observations, actions and masks are dicts by agent. The reward is the mean over all agents.

    A step's `info` has the mean of each number in the agents' own, and what a memory keeps of them.
    """

    shows_state = False  # it may be large or slow, so only for an algorithm that reads it

    def __init__(self, env: Any) -> None:
        self.env, self.agents = env, tuple(getattr(env, "possible_agents", ()))
        if not self.agents:
            raise InputError(f"{type(env.unwrapped).__name__} must list its possible_agents")
        for name in ("observation_space", "action_space"):
            if not callable(getattr(env, name)):
                raise InputError(f"a ParallelEnv's {name} must be a method: {name}(self, agent)")
            each = [*map(getattr(env, name), self.agents)]
            for agent, space in zip(self.agents, each):
                if space != each[0]:
                    raise InputError(
                        f"a team shares one network, so its agents need the same {name}, but "
                        f"{self.agents[0]} has {each[0]} and {agent} has {space}; SuperSuit's "
                        "wrappers pad them to one size"
                    )
            setattr(self, name, ByAgent([*zip(self.agents, each)]))
        if not isinstance(own := one_of_team(self.action_space), spaces.Discrete):
            raise InputError(f"each agent of a team needs Discrete actions, not {own}")
        self.metadata = {"render_modes": [], **getattr(env, "metadata", {})}
        self.render_mode = getattr(self.unwrapped, "render_mode", None)
        self._state: np.ndarray | None = None

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        obs, infos = self._checked("reset", self.env.reset(seed=seed, options=options))
        if not getattr(self.env, "agents", None):
            raise InputError("a ParallelEnv's reset must list who plays in self.agents")
        self._state = self.state() if self.shows_state else self._state
        return obs, self._info(obs, infos, self.env.agents)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        acting = list(self.env.agents)
        if idle := [agent for agent in acting if agent not in action]:
            raise InputError(f"{idle[0]} is still playing, but was given no action")
        result = self.env.step({agent: action[agent] for agent in acting})
        obs, rewards, terminated, truncated, infos = self._checked("step", result)
        # An environment should drop finished agents from its list, but many keep them.
        playing = [a for a in self.env.agents if not (terminated.get(a) or truncated.get(a))]
        if playing and len(playing) < len(self.env.agents):
            raise InputError("a ParallelEnv must take an agent out of env.agents once it is done")
        cut_off = [a for a in acting if truncated.get(a) and not terminated.get(a)]
        if unseen := [agent for agent in cut_off if agent not in obs]:
            raise InputError(
                f"{unseen[0]} is truncated, so its value still counts, but it has no last "
                "observation; make the observations before you take it out of self.agents"
            )
        earned = as_numbers("the rewards", [rewards.get(agent, 0) for agent in self.agents])
        info = self._info(obs, infos, playing) | {
            keys.AGENT_REWARDS: earned.reshape(len(self.agents)),
            keys.PRESENT: [agent in acting for agent in self.agents],
            keys.NEXT_PRESENT: [agent in playing or agent in cut_off for agent in self.agents],
            keys.ENDS_WINDOW: set(playing) != set(acting),
        }
        if self.shows_state:
            before, self._state = self._state, self.state()
            info |= {keys.TEAM_STATE: before, keys.NEXT_TEAM_STATE: self._state}
        over = not playing
        return obs, float(earned.mean()), over and not cut_off, over and bool(cut_off), info

    def state(self) -> np.ndarray:
        if not callable(self.env.state):
            raise InputError("a ParallelEnv's state is a method; give your attribute another name")
        state = as_numbers("the team's state()", self.env.state()).astype(np.float32).ravel()
        if self._state is not None and state.size != self._state.size:
            raise InputError(f"state() had {self._state.size} numbers, and now has {state.size}")
        require_finite("the team's state()", state)
        return state

    def state_size(self) -> int | None:
        """None if it has no `state()`. It may be reset to find out."""
        if self._state is None:
            self.reset(seed=0)
            with suppress(NotImplementedError):
                self._state = self.state()
        return None if self._state is None else self._state.size

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _checked(self, method: str, result: Any) -> list[dict[Any, Any]]:
        """Dicts by agent, without entries that are None. Only the infos may have other keys."""
        names = _RESULTS[method]
        parts = [*result[:-1], result[-1] or {}] if isinstance(result, tuple) else []
        if len(parts) != len(names) or not all(isinstance(part, Mapping) for part in parts):
            raise InputError(
                f"a ParallelEnv's {method} must return ({', '.join(names)}), each a dict by agent"
            )
        for name, part in zip(names[:-1], parts):
            if unknown := part.keys() - self.agents:
                raise InputError(f"the {name} have {unknown.pop()!r}, which possible_agents lacks")
        return [{key: x for key, x in part.items() if x is not None} for part in parts]

    def _info(self, obs: Any, infos: Any, playing: Any) -> dict[str, Any]:
        infos = {agent: infos.get(agent) or {} for agent in self.agents}
        numbers: dict[str, list[float]] = {}
        for own in infos.values():
            for key, value in own.items():
                if isinstance(value, Real | np.bool_):
                    numbers.setdefault(key, []).append(float(value))
        info: dict[str, Any] = {key: sum(values) / len(values) for key, values in numbers.items()}
        if blind := [agent for agent in playing if agent not in obs]:
            raise InputError(f"{blind[0]} is playing, but has no observation")
        masks = {}
        for agent, seen in obs.items():
            mask = seen.get(keys.ACTION_MASK) if isinstance(seen, Mapping) else None
            if (mask := infos.get(agent, {}).get(keys.ACTION_MASK, mask)) is not None:
                masks[agent] = mask
                if not np.any(mask) and agent in playing:
                    raise InputError(f"the action mask of {agent} allows no action")
        return info | ({keys.ACTION_MASK: masks} if masks else {})
