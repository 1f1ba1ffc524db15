"""An environment's actions, which count from 0 everywhere inside."""

from typing import Any

import numpy as np
from gymnasium import spaces

from parl_dqn._common.arrays import as_numbers
from parl_dqn._common.errors import InputError
from parl_dqn.env.branch_groups import branch_groups


class Actions:
    """One of `count` actions, each with a Q-value. The environment calls the first one `first`."""

    shape: tuple[int, ...] = ()  # of one action, inside
    branches: tuple[int, ...] | None = None
    bins: int | None = None  # what a Box among them is cut into

    def __init__(self, space: spaces.Space, count: int, first: Any) -> None:
        self.space, self.count, self.first = space, count, first
        self.maskable = np.ones(count, bool)  # a Box's values are not

    def kind(self) -> dict[str, Any]:
        """What two environments must have in common, for a policy to fit both."""
        return {"number of actions": self.count, "first action": self.first}

    def index(self, action: Any) -> Any:
        if type(action) is int and 0 <= action - self.first < self.count:
            return action - self.first
        given = np.asarray(action)
        if given.size == 1 and given.dtype.kind in "biuf":
            index = given.item() - self.first
            if index in range(self.count):
                return int(index)
        raise InputError(f"{action!r} is not an action of {self.space}")

    def for_env(self, index: Any) -> Any:
        """The environment's own form of one action, or of an array of them."""
        return index + self.first

    def as_numbers(self, index: Any) -> np.ndarray:
        """`for_env` as one array, as an export gives it."""
        return np.asarray(self.for_env(index))

    def checked(self, action: Any) -> Any:
        """A user's action, in the environment's own form."""
        return self.for_env(self.index(action))

    def as_sampled(self, action: Any) -> Any:
        """One of the environment's own actions, in the type that its space's `sample` gives."""
        return self.space.dtype.type(action) if type(action) is int else action  # type: ignore[union-attr]

    def only(self, chosen: np.ndarray) -> Any:
        """`for_env`, from a batch of one."""
        return self.for_env(chosen.tolist()[0])

    def in_range(self, indices: np.ndarray) -> np.ndarray:
        return (indices >= 0) & (indices < self.count)

    def allows(self, masks: np.ndarray, indices: Any) -> bool:
        return bool(masks[np.arange(len(masks)), indices].all())

    def is_legal(self, action: Any, mask: Any) -> bool:
        """Both are in the environment's own form."""
        return mask is None or self.allows(self.masks([mask]), self.index(action))

    def tables(self, values: np.ndarray, padding: Any) -> list[np.ndarray]:
        """Q-values or masks [N, count], as tables with a row for each choice to be made."""
        return [values]

    def joined(self, chosen: list[np.ndarray]) -> np.ndarray:
        """From an index for each row of those tables to the actions, [N, *shape]."""
        return chosen[0]

    def best(self, q: np.ndarray) -> np.ndarray:
        return q.argmax(1)

    def mask(self, mask: Any) -> np.ndarray | None:
        """One environment's mask as a batch, [1, count]."""
        return None if mask is None else self.masks([mask])

    def masks(self, given: Any) -> np.ndarray:
        masks = _as_flags(given)
        if masks.shape[1:] != (self.count,):
            raise InputError(f"the action mask has shape {masks.shape[1:]}, not ({self.count},)")
        return masks


class BranchedActions(Actions):
    """A choice in each of several branches. Their Q-values and masks lie one after the other."""

    branches: tuple[int, ...]

    def __init__(self, space: Any, sizes: np.ndarray, first: np.ndarray | None = None) -> None:
        sizes = sizes.ravel().astype(np.int64)
        first = 0 * sizes if first is None else first.ravel().astype(np.int64)
        super().__init__(space, int(sizes.sum()), first)
        self.branches, self.shape = tuple(sizes.tolist()), sizes.shape
        self._sizes, self._starts = sizes, sizes.cumsum() - sizes
        self._groups = branch_groups(self.branches)

    def kind(self) -> dict[str, Any]:
        return {"number of actions": list(self.branches), "first action": self.first.tolist()}

    def index(self, action: Any) -> Any:
        given = np.asarray(action)
        if given.size == len(self._sizes) and given.dtype.kind in "biuf":
            indices = given.ravel() - self.first
            if self.in_range(indices).all() and (indices == np.floor(indices)).all():
                return indices.astype(np.int64)
        raise InputError(f"{action!r} is not an action of {self.space}")

    def for_env(self, index: Any) -> Any:
        action = (index + self.first).astype(self.space.dtype)
        return action.reshape(action.shape[:-1] + (self.space.shape or ()))

    def in_range(self, indices: np.ndarray) -> np.ndarray:
        return (indices >= 0) & (indices < self._sizes)

    def allows(self, masks: np.ndarray, indices: Any) -> bool:
        return bool(masks[np.arange(len(masks))[:, None], indices + self._starts].all())

    def tables(self, values: np.ndarray, padding: Any) -> list[np.ndarray]:
        padded = np.concatenate([values, np.full_like(values[:, :1], padding)], axis=1)
        return [padded.take(group.places, 1).reshape(-1, group.width) for group in self._groups]

    def joined(self, chosen: list[np.ndarray]) -> np.ndarray:
        actions = np.empty((len(chosen[0]) // self._groups[0].size, *self.shape), np.int64)
        for group, indices in zip(self._groups, chosen):
            actions[:, group.branches] = indices.reshape(-1, group.size)
        return actions

    def best(self, q: np.ndarray) -> np.ndarray:
        return self.joined([table.argmax(1) for table in self.tables(q, -np.inf)])

    def masks(self, given: Any) -> np.ndarray:
        """Each may also be given branch by branch, as Gymnasium's `sample` takes it."""
        each = [self.flat_mask(mask) for mask in given]
        masks, needed = np.ones((len(each), self.count), bool), self.maskable.sum()
        for row, mask in zip(masks, each):
            if len(mask) not in (needed, self.count):
                sizes = self._sizes[self.maskable[self._starts]].tolist()
                raise InputError(
                    f"the action mask has {len(mask)} entries, but needs {needed}: one for "
                    f"each value of each branch, and those have {sizes} values"
                )
            row[self.maskable | (len(mask) == self.count)] = _as_flags(mask)
        return masks

    def flat_mask(self, mask: Any) -> np.ndarray:
        if isinstance(mask, np.ndarray) and mask.dtype != object:
            return mask.ravel()
        is_list = np.iterable(mask) and not isinstance(mask, str)
        parts = [BranchedActions.flat_mask(self, part) for part in mask] if is_list else []
        return np.concatenate(parts) if parts else np.array([mask])


def _as_flags(given: Any) -> np.ndarray:
    numbers = as_numbers("the action mask", given)
    flags = numbers.astype(bool)
    if numbers.dtype != bool and (flags != numbers).any():
        raise InputError(
            "an action mask has 1 or True for each legal action and 0 for the others, not "
            f"{numbers[flags != numbers][0]}"
        )
    return flags


def random_actions(
    rows: int, actions: Actions, mask: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Each legal action is as likely as any other."""
    if mask is None:
        return (rng.random((rows, *actions.shape)) * (actions.branches or actions.count)).astype(
            np.int64
        )
    require_legal_action(actions, mask)
    chosen = []
    for legal in actions.tables(mask, False):
        so_far = legal.cumsum(1)
        chosen.append((so_far > (rng.random(len(legal)) * so_far[:, -1])[:, None]).argmax(1))
    return actions.joined(chosen)


def require_legal_action(actions: Actions, mask: np.ndarray) -> None:
    for legal in actions.tables(mask, False):
        if not legal.any(1).all():
            raise InputError("the action mask allows no action, but the episode has not ended")
