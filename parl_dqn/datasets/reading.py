"""Finding a dataset, and reading one of Minari's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from parl_dqn._common.errors import InputError, import_extra
from parl_dqn._common.files import PathLike
from parl_dqn._common.info_keys import ACTION_MASK
from parl_dqn.datasets.dataset import NEXT_MASKS, Dataset, Row
from parl_dqn.datasets.npz import NpzDataset
from parl_dqn.env.actions import Actions
from parl_dqn.env.mixed_actions import has_same_actions


def read_dataset(source: "PathLike | Dataset") -> Dataset:
    """`source` is a .npz file, a Minari dataset's folder, or the id of one on this machine."""
    if isinstance(source, Dataset):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"dataset must be a path or a Minari id, not a {type(source).__name__}")
    path = Path(source).expanduser()
    dataset = (
        NpzDataset(path) if is_npz(path) else _MinariDataset(minari_folder(source), str(source))
    )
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


class _MinariDataset(Dataset):
    def __init__(self, folder: Path, name: str) -> None:
        minari, self.name = import_extra("minari", "offline"), name
        with self._reading():
            self._data = minari.MinariDataset(folder)
            self.steps = int(self._data.total_steps)

    def spaces(self) -> tuple[spaces.Space, spaces.Space]:
        return self._data.observation_space, self._data.action_space

    def require_actions(self, actions: Actions) -> None:
        if not has_same_actions(own := self._data.action_space, actions):
            raise InputError(
                f"{self.name} does not fit the environment: its actions are {own}, not "
                f"{actions.space}"
            )

    def rows(self) -> Iterator[Row]:
        with self._reading():
            batched = batch_space(self._data.observation_space, 1)
            for episode in self._data.iterate_episodes():
                obs, steps = list(iterate(batched, episode.observations)), len(episode.rewards)
                columns = {"observations": obs[:-1], "next_observations": obs[1:]}
                for name in ("actions", "rewards", "terminations", "truncations"):
                    columns[name] = getattr(episode, name)
                for name, column in columns.items():
                    if len(column) != steps:
                        count = len(obs) if "observations" in name else len(column)
                        raise InputError(
                            f"{self.name}: episode {episode.id} has {steps} rewards but {count} "
                            f"{name}; each step has one, and the first observation comes before"
                        )
                if len(masks := (episode.infos or {}).get(ACTION_MASK, ())) == steps + 1:
                    columns[NEXT_MASKS] = masks[1:]
                for step, values in enumerate(zip(*columns.values()), 1):
                    row = dict(zip(columns, values))
                    cut = bool(row["truncations"] or step == steps)  # perhaps without a word
                    yield row | {"terminations": bool(row["terminations"]), "truncations": cut}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AssertionError, ImportError) as error:
            raise InputError(f"cannot read the dataset {self.name}: {error!r:.300}") from None
