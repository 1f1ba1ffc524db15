"""Reading logged steps, from a Minari dataset or a plain .npz file."""

import os
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from parl_dqn._common.arrays import require_whole_members
from parl_dqn._common.errors import InputError, import_extra
from parl_dqn._common.files import PathLike
from parl_dqn.env.masks import KEY

# Minari's names, and then those that D4RL, Gymnasium and our memory have for the same.
COLUMNS = {
    "observations": ("obs",),
    "actions": ("action",),
    "rewards": ("reward",),
    "next_observations": ("next_obs",),
    "terminations": ("terminals", "terminated", "terminal"),
    "truncations": ("timeouts", "truncated"),
}
MASKS = "next_action_masks"


class Dataset(NamedTuple):
    """Each column has a row for each step, as an environment gave or took it."""

    name: str
    columns: dict[str, Any]
    observation_space: Any = None  # a .npz file declares none
    action_space: Any = None

    @property
    def steps(self) -> int:
        return len(self.columns["rewards"])

    def spaces(self) -> tuple[spaces.Space, spaces.Space]:
        """As declared, or else as far as the data shows them."""
        if self.observation_space is not None:
            return self.observation_space, self.action_space
        obs, actions = self.columns["observations"], self.columns["actions"]
        if not (np.isfinite(actions) & (actions == np.floor(actions))).all():
            raise InputError(f"{self.name}: its actions must be whole numbers")
        if obs.dtype.kind in "iu" and obs.dtype != np.uint8:
            raise InputError(
                f"{self.name} does not say whether its observations are amounts or categories; "
                "name the environment, or save them as floats"
            )
        if actions.ndim == 2 and actions.shape[1] > 1 and (np.abs(actions).sum(1) == 1).all():
            raise InputError(f"{self.name}: its actions look one-hot; save actions.argmax(1)")
        first = np.minimum(actions.min(0), 0).astype(np.int64)
        counts = actions.max(0).astype(np.int64) - first + 1
        action_space: Any = spaces.MultiDiscrete(np.atleast_1d(counts), start=np.atleast_1d(first))
        if counts.size == 1:
            action_space = spaces.Discrete(counts.item(), start=first.item())
        if obs.dtype == np.uint8:
            return spaces.Box(0, 255, obs.shape[1:], np.uint8), action_space
        return spaces.Box(-np.inf, np.inf, obs.shape[1:]), action_space


def read_dataset(source: "PathLike | Dataset") -> Dataset:
    """`source` is a .npz file, a Minari dataset's folder, or the id of one on this machine."""
    if isinstance(source, Dataset):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"dataset must be a path or a Minari id, not a {type(source).__name__}")
    path = Path(source).expanduser()
    dataset = _read_npz(path) if is_npz(path) else _read_minari(minari_folder(source), str(source))
    if not dataset.steps:
        raise InputError(f"{dataset.name} holds no step")
    return dataset


def is_npz(path: Path) -> bool:
    return path.suffix == ".npz" or (path.is_file() and path.suffix not in (".hdf5", ".json"))


def minari_folder(source: PathLike) -> Path:
    """The one that holds metadata.json."""
    path = Path(source).expanduser()
    if not path.exists():
        import_extra("minari", "offline")
        from minari.storage import get_dataset_path

        path = get_dataset_path() / str(source)
    for folder in (path / "data", path.parent if path.is_file() else path):
        if (folder / "metadata.json").is_file():
            return folder
    raise InputError(
        f"dataset: {source} is no .npz file, no folder of a Minari dataset, and no id of one that "
        "is on this machine (`minari download ID` fetches one)"
    )


def _read_npz(path: Path) -> Dataset:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            require_whole_members(zipfile.ZipFile(file))
            columns = {MASKS: archive[MASKS]} if MASKS in archive else {}
            for name, others in COLUMNS.items():
                if (found := next((n for n in (name, *others) if n in archive), None)) is None:
                    raise InputError(
                        f"{path} has no column {name}; it has {', '.join(archive) or 'none'}"
                    )
                columns[name] = archive[found]
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read the dataset {path}: {cause}") from None
    for name, column in columns.items():
        if column.dtype.kind not in "biuf" or not column.ndim or 0 in column.shape[1:]:
            raise InputError(f"{path}: its {name} must be numbers, with a row for each step")
        if len(column) != (count := len(columns["observations"])):
            raise InputError(f"{path} has {count:,} observations, but {len(column):,} {name}")
    return Dataset(str(path), columns)


def _read_minari(folder: Path, name: str) -> Dataset:
    minari = import_extra("minari", "offline")
    columns: dict[str, list[Any]] = {column: [] for column in (*COLUMNS, MASKS)}
    try:
        dataset = minari.MinariDataset(folder)
        batched = batch_space(dataset.observation_space, 1)
        for episode in dataset.iterate_episodes():
            obs = list(iterate(batched, episode.observations))
            if len(obs) != len(episode.rewards) + 1:
                raise ValueError("an episode must have one observation more than it has steps")
            columns["observations"] += obs[:-1]
            columns["next_observations"] += obs[1:]
            for column in ("actions", "rewards", "terminations", "truncations"):
                columns[column] += list(getattr(episode, column))
            if len(obs) > 1:  # it may have been broken off without a word
                columns["truncations"][-1] = not columns["terminations"][-1]
            columns[MASKS] += list((episode.infos or {}).get(KEY, ())[1:])
    except (OSError, ValueError, KeyError, TypeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot read the dataset {name}: {error!r:.300}") from None
    if len(columns[MASKS]) != len(columns["rewards"]):
        del columns[MASKS]
    return Dataset(name, columns, dataset.observation_space, dataset.action_space)
