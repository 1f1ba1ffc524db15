"""A dataset's steps as a source would have given them, or what keeps them from fitting."""

from collections.abc import Callable
from typing import Any

import numpy as np

from parl_dqn._common.arrays import one_number
from parl_dqn._common.errors import InputError
from parl_dqn.datasets.reading import MASKS, Dataset
from parl_dqn.env.actions import actions_of
from parl_dqn.memory.checks import checked_reward
from parl_dqn.memory.transitions import Transitions, blank_steps
from parl_dqn.sources.source import Source


def logged_steps(dataset: Dataset, source: Source) -> Transitions:
    """An episode also ends where the next row does not go on from it, as in shuffled data."""
    encoder, actions = source.encoder, source.actions
    if dataset.action_space is not None and (
        actions_of(dataset.action_space).kind() != actions.kind()
    ):
        raise InputError(
            f"{dataset.name} does not fit the environment: its actions are "
            f"{dataset.action_space}, not {actions.space}"
        )

    def column(name: str, convert: Callable[[Any], Any]) -> np.ndarray:
        rows: list[Any] = []
        try:
            for value in dataset.columns[name]:
                rows.append(convert(value))
        except InputError as error:
            raise InputError(
                f"{dataset.name} does not fit, in row {len(rows)} of its {name}: {error}"
            ) from None
        return np.array(rows)

    obs, next_obs = column("observations", encoder), column("next_observations", encoder)
    terminal = column("terminations", _flag)
    ended = terminal | column("truncations", _flag)
    ended[:-1] |= (obs[1:] != next_obs[:-1]).any(tuple(range(1, obs.ndim)))
    ended[-1] = True
    rows = np.arange(len(obs))
    starts = np.maximum.accumulate(np.where(np.roll(ended, 1), rows, 0))

    mask = None
    if MASKS in dataset.columns:
        mask = column(MASKS, lambda given: actions.masks([given])[0])
    elif source.masks.in_observation(dataset.columns["next_observations"][0]) is not None:
        mask = column("next_observations", source.masks.in_observation).astype(bool)
    return blank_steps(len(obs), (), obs.dtype)._replace(
        obs=obs,
        action=column("actions", lambda action: actions.index(action.tolist())),
        reward=column("rewards", checked_reward),
        next_obs=next_obs,
        terminal=terminal,
        next_mask=mask,
        length=rows - starts + 1,
        ended=ended,
    )


def _flag(value: Any) -> bool:
    if (number := one_number("it", value)) not in (0, 1):
        raise InputError(f"it must be 0 or 1, not {number}")
    return bool(number)
