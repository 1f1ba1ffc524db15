"""The value that some keys of `info` have when each episode ends."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn._common.means import Means
from parl_dqn.sources.infos import entries


class InfoLog:
    """A key that the last step lacks counts with the latest value that it had in the episode."""

    def __init__(self, keys: Sequence[str], envs: int, means: Means) -> None:
        self._means = means
        self._latest = {key: np.full(envs, np.nan) for key in keys}

    def for_envs(self, envs: int) -> "InfoLog":
        return InfoLog([*self._latest], envs, self._means)

    def see(self, env: int, info: Any) -> None:
        for key, latest in self._latest.items():
            if (value := info.get(key)) is not None:
                latest[env] = _numbers(key, value, 1)[0]

    def see_all(self, infos: Any, rows: np.ndarray) -> None:
        """A vector environment's, for those where `rows` is true."""
        for key, latest in self._latest.items():
            if found := entries(infos, key):
                given = latest.copy()
                given[found[0]] = _numbers(key, found[1], len(found[1]))
                latest[rows] = given[rows]

    def end(self, env: int, counts: bool) -> None:
        for key, latest in self._latest.items():
            if counts and not np.isnan(latest[env]):
                self._means.add(f"info:{key}", float(latest[env]))
            latest[env] = np.nan

    def forget(self) -> None:
        for latest in self._latest.values():
            latest.fill(np.nan)


def _numbers(key: str, value: Any, count: int) -> np.ndarray:
    try:
        return np.asarray(value, float).reshape(count)
    except (TypeError, ValueError):
        raise InputError(f"log_info: info[{key!r}] must be a number, not {value!r:.60}") from None
