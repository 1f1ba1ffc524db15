"""The replay memory with PARL's methods and its .npz file."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_dqn import memory
from parl_dqn._common.arrays import require_finite, require_whole_members
from parl_dqn._common.errors import InputError, whole_number
from parl_dqn._common.files import PathLike, atomic_write
from parl_dqn._common.ownership import is_builtin
from parl_dqn.memory.ring import USUAL
from parl_dqn.memory.storage import Storage
from parl_dqn.state.archive import require_version

_VERSION, _VERSION_KEY = 1, "parl_dqn_version"  # PARL passes over the extra array
_COLUMNS = ("obs", "action", "reward", "next_obs", "terminal")


class ReplayMemory(memory.ReplayMemory):
    """Uniform replay. As in PARL, `np.random.seed` fixes what `sample_batch` draws."""

    def __init__(self, max_size: int, obs_dim: int | Sequence[int], act_dim: int = 0) -> None:
        if act_dim not in (0, 1):
            raise InputError(f"act_dim must be 0, or 1 for actions as a column, not {act_dim}")
        super().__init__(max_size, obs_dim, storage=Storage())
        self.obs_dim, self.act_dim = obs_dim, act_dim
        self._obs_shape = () if obs_dim is None else tuple(map(int, np.ravel(obs_dim)))

    def __getattr__(self, name: str) -> np.ndarray:
        """PARL's arrays of `max_size` rows, as read-only copies."""
        if name not in _COLUMNS:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        stored = self._columns()[name]
        column = np.zeros((self.max_size, *stored.shape[1:]), stored.dtype)
        column[: len(stored)] = stored
        column.flags.writeable = False
        return column

    def __setattr__(self, name: str, value: Any) -> None:
        if (
            name in _COLUMNS
            and is_builtin(self.sample_batch)
            and is_builtin(self.sample_batch_by_index)
        ):
            raise InputError(
                f"the memory's {name} cannot be replaced; clear the memory, and extend it with "
                "the changed arrays"
            )
        super().__setattr__(name, value)

    def size(self) -> int:
        return len(self)

    def make_index(self, batch_size: int) -> np.ndarray:
        if not len(self):
            raise InputError("the replay memory is empty")
        return np.random.randint(len(self), size=whole_number("batch_size", batch_size))

    def sample_batch(self, batch_size: int) -> tuple[np.ndarray, ...]:
        """obs, action, reward, next_obs, terminal."""
        return self.sample_batch_by_index(self.make_index(batch_size))

    def sample_batch_by_index(self, batch_idx: Any) -> tuple[np.ndarray, ...]:
        """The five arrays for those positions in the ring."""
        slots = np.asarray(batch_idx)
        whole = slots.ndim == 1 and slots.dtype.kind in "iu"
        if not whole or (slots < 0).any() or (slots >= len(self)).any():
            raise InputError(f"batch_idx must list positions from 0 to below {len(self)}")
        rows = self.windows_at(self.step_ring.ids_at(slots))
        return tuple(self._shaped(rows[n]) if n == "action" else rows[n] for n in _COLUMNS)

    def save(self, pathname: PathLike) -> None:
        """Writes a file that PARL also loads. `.npz` is added to a name that lacks it."""
        state = self.state_dict()
        if state["columns"].keys() - USUAL or (state["columns"]["steps"] != 1).any():
            raise InputError("PARL's file cannot hold n-step returns or masks; save a checkpoint")
        arrays: dict[str, Any] = {
            **self._columns(),
            "other": np.array([len(self), state["end"] % self.max_size]),
            _VERSION_KEY: _VERSION,
        }
        with atomic_write(_with_suffix(pathname)) as file:
            np.savez(file, **arrays)

    def load(self, pathname: PathLike) -> None:
        """Takes the file's transitions in place of its own; the newest, if they do not all fit."""
        path = pathname if os.path.isfile(pathname) else _with_suffix(pathname)
        try:
            columns, position = _read(path)
            self._replace(columns, position)
        except OSError as error:
            raise InputError(f"cannot read {pathname}: {error.strerror or error}") from None
        except MemoryError:
            raise
        except Exception as error:  # a damaged zip can raise nearly anything
            raise InputError(f"{path} cannot be loaded as a replay memory: {error}") from None

    def _shaped(self, actions: np.ndarray) -> np.ndarray:
        return actions.astype(np.int32).reshape(-1, *[1] * self.act_dim)

    def _columns(self) -> dict[str, np.ndarray]:
        """The rows in use, by their places in the ring."""
        state = self.state_dict()
        empty = np.zeros((0, 2, *self._obs_shape), np.float32)
        rows, pairs = state["columns"], state["storage"]["pairs"] if len(self) else empty
        return {
            "obs": pairs[:, 0],
            "next_obs": pairs[:, 1],
            "action": self._shaped(rows["action"]),
            **{name: rows[name] for name in ("reward", "terminal")},
        }

    def _replace(self, columns: dict[str, np.ndarray], position: int) -> None:
        obs, size = columns["obs"], len(columns["obs"])
        for name in ("obs", "next_obs"):
            if columns[name].shape[1:] != self._obs_shape:
                raise ValueError(
                    f"its {name} have shape {columns[name].shape[1:]}, not {self._obs_shape}"
                )
        if size == 0:
            self.clear()
            return
        oldest_first = np.roll(np.arange(size), -position)[-self.max_size :]
        first = position % size if size == self.max_size else 0  # then every row keeps its place
        order = np.roll(oldest_first, first)
        state = self.state_dict()
        dtype = state["kind"]["obs_dtype"] or ("uint8" if obs.dtype == np.uint8 else "float32")
        pairs = np.stack([obs[order], columns["next_obs"][order]], axis=1)
        rows = {**columns, "steps": np.ones(size), "next": np.full(size, -1)}
        state["kind"]["obs_dtype"] = dtype
        state["columns"] = {n: rows[n][order].astype(state["columns"][n].dtype) for n in USUAL}
        pairs = pairs.astype(dtype, casting="same_kind", copy=False)
        state["storage"] = {"pairs": pairs, "parts": None}
        self.load_state_dict({**state, "first": first, "end": first + len(order), "pinned": 0})


def _read(path: PathLike) -> tuple[dict[str, np.ndarray], int]:
    with np.load(path, allow_pickle=False) as file:
        require_whole_members(file.zip)
        require_version("it", int(file.get(_VERSION_KEY, _VERSION)), _VERSION)
        size, position = (whole_number("`other`", count, 0) for count in file["other"])
        columns = {name: file[name][:size] for name in _COLUMNS}
    action = columns["action"]
    if action.shape[1:] == (1,) and (action == action.round()).all():  # saved with act_dim=1
        columns["action"] = action[:, 0].astype(np.int64)
    for name, column in columns.items():
        require_finite(name, column)
        if len(column) != size or (column.ndim != 1 and "obs" not in name):
            raise ValueError(f"its {name} has shape {column.shape}, for {size} transitions")
    if columns["action"].dtype.kind not in "iu" or (columns["action"] < 0).any():
        raise ValueError("its actions are not discrete")
    return columns, position


def _with_suffix(path: PathLike) -> str:
    return os.fspath(path).removesuffix(".npz") + ".npz"
