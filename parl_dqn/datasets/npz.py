"""A dataset in a .npz file, in the layouts of D4RL, Stable-Baselines3, Tianshou, RLlib and PARL."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from gymnasium import spaces

from parl_dqn._common.arrays import read_header, require_whole_members
from parl_dqn._common.errors import InputError
from parl_dqn.datasets.dataset import MASKS, NEXT_MASKS, Dataset, Row

_OTHER_NAMES = {
    "observations": ("obs",),
    "actions": ("action", "act"),
    "rewards": ("reward", "rew"),
    "next_observations": ("next_obs", "obs_next", "new_obs"),
    "terminations": ("terminals", "terminated", "terminateds", "terminal", "dones", "done"),
    "truncations": ("timeouts", "truncated", "truncateds"),
    NEXT_MASKS: (),
    MASKS: ("action_mask",),
}
_NEEDED = "observations", "actions", "rewards", "terminations"
_FLAGS = "terminations", "truncations"
_BLOCK_BYTES = 2**22


class NpzDataset(Dataset):
    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        with self._archive() as archive:
            require_whole_members(archive)
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            found = {c: [n for n in (c, *more) if n in names] for c, more in _OTHER_NAMES.items()}
            self._members = {column: own[0] for column, own in found.items() if own}
            self._require_clear_meaning(names)
            headers = {c: read_header(archive.open(f"{n}.npy")) for c, n in self._members.items()}
        for column, (shape, _, dtype) in headers.items():
            if dtype.kind not in "biuf" or not shape or 0 in shape[1:]:
                raise InputError(f"{path}: its {column} must be numbers, with a row for each step")
            if shape[0] != (count := headers["observations"][0][0]):
                raise InputError(f"{path} has {count:,} observations, but {shape[0]:,} {column}")
        # Stable-Baselines3's buffer has a column for each environment, and room that is not used.
        self._by_env = len(headers["actions"][0]) == 3 and len(headers["rewards"][0]) == 2
        self._envs = headers["rewards"][0][1] if self._by_env else 1
        self._obs_shape = headers["observations"][0][1 + self._by_env :]
        self._obs_dtype, self.steps = headers["observations"][2], count * self._envs

    def _require_clear_meaning(self, names: list[str]) -> None:
        members, has = self._members, f"it has {', '.join(names) or 'none'}"
        for column in [column for column in _NEEDED if column not in members]:
            raise InputError(f"{self.name} has no column {column}; {has}")
        unclear = members["terminations"] in ("dones", "done") or "next_observations" not in members
        if unclear and "truncations" not in members:
            raise InputError(
                f"{self.name} has no column truncations, so it does not say where an episode was "
                f"only cut off; {has}"
            )

    def spaces(self) -> tuple[spaces.Space, spaces.Space]:
        """As far as the data shows them."""
        with self._archive() as archive:
            actions = np.lib.format.read_array(archive.open(f"{self._members['actions']}.npy"))
        actions = actions.reshape(self.steps, -1)
        if not (np.isfinite(actions) & (actions == np.floor(actions))).all():
            raise InputError(f"{self.name}: its actions must be whole numbers")
        if self._obs_dtype.kind in "iu" and self._obs_dtype != np.uint8:
            raise InputError(
                f"{self.name} does not say whether its observations are amounts or categories; "
                "name the environment, or save them as floats"
            )
        if actions.shape[1] > 1 and (np.abs(actions).sum(1) == 1).all():
            raise InputError(f"{self.name}: its actions look one-hot; save actions.argmax(1)")
        first = np.minimum(actions.min(0), 0).astype(np.int64)
        counts = actions.max(0).astype(np.int64) - first + 1
        for count, column in zip(counts, actions.T):
            if count > 2 * len(taken := np.unique(column)) + 2:
                raise InputError(
                    f"{self.name}: its actions reach {taken[-1]:g} in row {column.argmax()}, but "
                    f"have only {len(taken)} values; mend that row, or name the environment"
                )
        action_space: Any = spaces.MultiDiscrete(counts, start=first)
        if counts.size == 1:
            action_space = spaces.Discrete(counts.item(), start=first.item())
        if self._obs_dtype == np.uint8:
            return spaces.Box(0, 255, self._obs_shape, np.uint8), action_space
        return spaces.Box(-np.inf, np.inf, self._obs_shape), action_space

    def rows(self) -> Iterator[Row]:
        # These are 1 at a time limit too. Gymnasium's two flags may both be 1 at a true end.
        any_end = self._members["terminations"] in ("dones", "done")
        any_end |= self._members.get("truncations") == "timeouts"
        with self._archive() as archive:
            for env in range(self._envs):
                columns = (_rows_of(archive.open(f"{n}.npy")) for n in self._members.values())
                for number, values in enumerate(zip(*columns)):
                    values = tuple(x[env] for x in values) if self._by_env else values
                    if self._by_env and not any(map(np.any, values)):
                        continue
                    row = dict(zip(self._members, values))
                    done, cut = (self._flag(row.get(name, 0), name, number) for name in _FLAGS)
                    yield row | {"terminations": done and not (any_end and cut), "truncations": cut}

    def _flag(self, value: Any, column: str, row: int) -> bool:
        if np.size(value) != 1 or value not in (0, 1):
            raise InputError(
                f"{self.name} does not fit, in row {row} of its {column}: it must be 0 or 1, not "
                f"{value}"
            )
        return bool(value)

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except InputError:
            raise
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read the dataset {self._path}: {cause}") from None


def _rows_of(member: IO[bytes]) -> Iterator[np.ndarray]:
    shape, by_column, dtype = read_header(member)
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    size = shape[0] if by_column else max(1, _BLOCK_BYTES // row_bytes)
    for start in range(0, shape[0], size):
        count = min(size, shape[0] - start)
        block = np.frombuffer(member.read(count * row_bytes), dtype)
        yield from block.reshape(count, *shape[1:], order="F" if by_column else "C")
