"""Logged steps, as they are handed to a memory: one at a time, so that no second copy is held."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from parl_dqn._common.errors import InputError
from parl_dqn.env.actions import Actions

NEXT_MASKS, MASKS = "next_action_masks", "action_masks"
Row = dict[str, Any]  # by Minari's names for the columns, as the environment gave or took each


def require_one_array(actions: Actions) -> None:
    if isinstance(actions.space, spaces.Dict | spaces.Tuple):
        raise InputError("a dataset's actions are one array, so not a Tuple, a Dict or a team's")


class Dataset:
    name: str
    steps: int  # at most

    def spaces(self) -> tuple[spaces.Space, spaces.Space]:
        raise NotImplementedError

    def rows(self) -> Iterator[Row]:
        raise NotImplementedError

    def require_actions(self, actions: Actions) -> None:
        """If it declares its own."""

    def numbered_steps(self) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """The arguments of `ObservedSource.add`.

        What a row lacks about its next observation is taken from the row after it. Where an
        episode was cut off there is no such row, and the step is left out.
        """
        for number, (row, after) in enumerate(pairwise(chain(self.rows(), [{}]))):
            obs, terminal = row["observations"], row["terminations"]
            ended, mask = terminal or row["truncations"], row.get(NEXT_MASKS)
            lacks = "next_observations" not in row or (mask is None and MASKS in row)
            if lacks and not terminal and (ended or not after):
                continue
            next_obs: Any = row.get(
                "next_observations", obs if terminal else after.get("observations")
            )
            if mask is None and MASKS in row and not terminal:
                if not np.array_equal(next_obs, after["observations"]):
                    raise InputError(
                        f"{self.name}: row {number + 1} does not go on from the one before, so its "
                        f"{MASKS} do not tell what was legal next; save {NEXT_MASKS}"
                    )
                mask = after[MASKS]
            action = np.asarray(row["actions"]).tolist()
            yield number, (obs, action, row["rewards"], next_obs, terminal, ended, mask)
