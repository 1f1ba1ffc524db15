"""The `Actions` of any space. A Box, a Tuple and a Dict become branches."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from parl_dqn._common.errors import InputError
from parl_dqn.env.actions import Actions, BranchedActions
from parl_dqn.env.team_spaces import ByAgent

_FINE = 1001  # for playing without a network: random play then covers the whole Box


def actions_of(space: spaces.Space, bins: int | None = _FINE) -> Actions:
    if isinstance(space, spaces.Discrete):
        return Actions(space, int(space.n), int(space.start))
    if isinstance(space, spaces.MultiDiscrete):
        return BranchedActions(space, space.nvec, space.start)
    if isinstance(space, spaces.MultiBinary):
        return BranchedActions(space, np.full(space.shape, 2))
    if isinstance(space, spaces.Box):
        return BinnedActions(space, bins)
    if isinstance(space, spaces.Dict | spaces.Tuple) and len(space):
        return (TeamActions if isinstance(space, ByAgent) else JoinedActions)(space, bins)
    raise InputError(
        "DQN needs actions that are Discrete, MultiDiscrete, MultiBinary, a Box, or a Tuple or "
        f"Dict of them, not {_in_one_line(space)}"
    )


def has_same_actions(space: spaces.Space, actions: Actions) -> bool:
    """Where `actions` has no bins, any will do to tell a Box from them."""
    return actions_of(space, actions.bins or 2).kind() == actions.kind()


def _in_one_line(space: spaces.Space) -> str:
    return " ".join(str(space).split())


class BinnedActions(BranchedActions):
    """Each number of a Box is one of `bins` evenly spaced values, its bounds included."""

    def __init__(self, space: spaces.Box, bins: int | None) -> None:
        if bins is None:
            raise InputError(
                f"DQN picks among a few actions, and {_in_one_line(space)} is continuous; set "
                "action_bins to cut each of its numbers into so many values, such as 11"
            )
        if not space.is_bounded():
            raise InputError(f"action_bins needs a Box with bounds, not {_in_one_line(space)}")
        self._low, self._high = space.low.ravel().astype(float), space.high.ravel().astype(float)
        span, self._is_whole = self._high - self._low, space.dtype.kind != "f"
        sizes = np.minimum(bins, span + 1) if self._is_whole else np.where(span > 0, bins, 1)
        super().__init__(space, sizes)
        self._step, self.bins = span / np.maximum(sizes - 1, 1), bins
        self.maskable = np.zeros(self.count, bool)

    def kind(self) -> dict[str, Any]:
        return super().kind() | {"range of actions": [self._low.tolist(), self._high.tolist()]}

    def index(self, action: Any) -> Any:
        """Of the nearest values."""
        given = np.asarray(action)
        if given.size == len(self._low) and given.dtype.kind in "biuf":
            numbers, slack = given.ravel(), 1e-6 * (np.abs(self._low) + np.abs(self._high))
            if ((numbers >= self._low - slack) & (numbers <= self._high + slack)).all():
                places = (numbers - self._low) / np.where(self._step > 0, self._step, np.inf)
                return np.rint(places).clip(0, np.array(self.branches) - 1).astype(np.int64)
        raise InputError(f"{action!r} is not an action of {self.space}")

    def for_env(self, index: Any) -> Any:
        numbers = np.minimum(self._low + index * self._step, self._high)
        action = (np.rint(numbers) if self._is_whole else numbers).astype(self.space.dtype)
        return action.reshape(action.shape[:-1] + (self.space.shape or ()))

    def checked(self, action: Any) -> Any:
        """A rule's own numbers, which need not be those of the bins."""
        self.index(action)
        numbers = np.clip(np.ravel(action), self._low, self._high)
        return numbers.astype(self.space.dtype).reshape(self.space.shape or ())


class JoinedActions(BranchedActions):
    """The branches of each part of a Tuple or a Dict, in the space's order."""

    def __init__(self, space: spaces.Dict | spaces.Tuple, bins: int | None) -> None:
        named = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        self.parts: dict[Any, Actions] = {key: actions_of(part, bins) for key, part in named}
        sizes = [part.branches or (part.count,) for part in self.parts.values()]
        super().__init__(space, np.concatenate(sizes))
        stops = np.cumsum([*map(len, sizes)]).tolist()
        self._places = [
            slice(stop - len(own), stop) if part.branches else stop - 1
            for part, own, stop in zip(self.parts.values(), sizes, stops)
        ]
        self.maskable = np.concatenate([part.maskable for part in self.parts.values()])
        self.bins = next((part.bins for part in self.parts.values() if part.bins), None)

    def kind(self) -> dict[str, Any]:
        parts = [[str(key), part.kind()] for key, part in self.parts.items()]
        return super().kind() | {"list of the action's parts": parts}

    def index(self, action: Any) -> Any:
        given = self._by_key(action)
        return np.hstack([part.index(given[key]) for key, part in self.parts.items()])

    def for_env(self, index: Any) -> Any:
        return self._in_form({key: part.for_env(own) for key, part, own in self._split(index)})

    def as_numbers(self, index: Any) -> np.ndarray:
        shape = (*np.shape(index)[:-1], -1)
        numbers = [np.reshape(part.as_numbers(own), shape) for _, part, own in self._split(index)]
        return np.concatenate(numbers, axis=-1)

    def checked(self, action: Any) -> Any:
        given = self._by_key(action)
        return self._in_form({key: self.parts[key].checked(own) for key, own in given.items()})

    def as_sampled(self, action: Any) -> Any:
        given = self._by_key(action)
        return self._in_form({key: self.parts[key].as_sampled(own) for key, own in given.items()})

    def flat_mask(self, mask: Any) -> np.ndarray:
        """It may be given part by part, with None for a part in which all is legal."""
        if isinstance(self.space, spaces.Tuple) and _has_parts(mask, len(self.parts)):
            mask = dict(enumerate(mask))
        if not isinstance(mask, Mapping):
            return super().flat_mask(mask)
        if unknown := mask.keys() - self.parts.keys():
            raise InputError(f"the action mask has a part {unknown.pop()!r}, but no action has")
        masks = ((part, part.mask(mask.get(key))) for key, part in self.parts.items())
        return np.hstack([np.ones(p.count, bool) if own is None else own[0] for p, own in masks])

    def _split(self, index: Any) -> list[tuple[Any, Actions, Any]]:
        columns = [np.asarray(index)[..., place] for place in self._places]
        return [*zip(self.parts, self.parts.values(), columns)]

    def _by_key(self, action: Any) -> Mapping[Any, Any]:
        if isinstance(self.space, spaces.Tuple) and np.iterable(action):
            action = dict(enumerate(action))
        if not isinstance(action, Mapping) or action.keys() != self.parts.keys():
            raise InputError(f"{action!r} is not an action of {self.space}")
        return action

    def _in_form(self, parts: dict[Any, Any]) -> Any:
        return tuple(parts.values()) if isinstance(self.space, spaces.Tuple) else parts


def _has_parts(mask: Any, count: int) -> bool:
    is_list = isinstance(mask, tuple | list) and len(mask) == count
    return is_list and all(part is None or np.iterable(part) for part in mask)


class TeamActions(JoinedActions):
    """A branch for each agent. One that is not there needs no action, and counts as taking 0."""

    def index(self, action: Any) -> Any:
        given = self._by_key(action)
        return np.array([p.index(given[a]) if a in given else 0 for a, p in self.parts.items()])

    def is_legal(self, action: Any, mask: Any) -> bool:
        return super().is_legal(action, mask and {a: mask[a] for a in action if a in mask})

    def flat_mask(self, mask: Any) -> np.ndarray:
        """An agent that has just finished may allow nothing. `Team` checks those that play on."""
        if isinstance(mask, Mapping):
            mask = {agent: own for agent, own in mask.items() if np.any(own)}
        return super().flat_mask(mask)

    def _by_key(self, action: Any) -> Mapping[Any, Any]:
        if not isinstance(action, Mapping) or action.keys() - self.parts.keys():
            raise InputError(f"{action!r} is not a dict from {', '.join(map(str, self.parts))}")
        return action
