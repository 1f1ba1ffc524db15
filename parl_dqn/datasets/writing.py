"""Logging an environment's episodes, and writing them as a Minari dataset or a .npz file."""

import copy
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector.utils import concatenate, create_empty_array

from parl_dqn._common.errors import InputError, import_extra
from parl_dqn._common.files import atomic_write
from parl_dqn._common.info_keys import ACTION_MASK
from parl_dqn._common.secrets import hide_secrets, without_secrets
from parl_dqn.datasets.dataset import NEXT_MASKS, require_one_array
from parl_dqn.env.masks import MaskFinder
from parl_dqn.env.mixed_actions import actions_of


@dataclass
class LoggedEpisode:
    seed: int | None
    observations: list[Any] = field(default_factory=list)  # one more than it has steps
    masks: list[Any] = field(default_factory=list)  # likewise
    steps: list[tuple[Any, float, bool]] = field(default_factory=list)  # action, reward, terminated

    def columns(self) -> dict[str, np.ndarray]:
        actions, rewards, terminations = map(np.array, zip(*self.steps))
        last = np.arange(len(rewards)) == len(rewards) - 1  # a step cap truncates too
        ends = {"terminations": terminations, "truncations": last & ~terminations}
        return {"actions": actions, "rewards": rewards, **ends}


class Logging(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.episodes: list[LoggedEpisode] = []
        self._masks, self._actions = MaskFinder(env), actions_of(env.action_space)
        self.has_masks = False
        require_one_array(self._actions)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        obs, info = self.env.reset(seed=seed, options=options)
        self.episodes.append(LoggedEpisode(seed))
        self._note(obs, info, False)
        return obs, info

    def step(self, action: Any) -> Any:
        obs, reward, terminated, _, info = result = self.env.step(action)
        self.episodes[-1].steps.append((action, np.asarray(reward, float).item(), bool(terminated)))
        self._note(obs, info, terminated)
        return result

    def _note(self, obs: Any, info: Any, terminated: bool) -> None:
        mask = self._actions.mask(self._masks.find(obs, info or {}, terminated))
        self.has_masks |= mask is not None
        self.episodes[-1].observations.append(copy.deepcopy(obs))
        self.episodes[-1].masks.append(
            np.ones(self._actions.count, bool) if mask is None else mask[0]
        )


def require_writable(out: Path, env: gymnasium.Env) -> None:
    if out.exists() and (out.is_file() or out.suffix == ".npz" or any(out.iterdir())):
        raise InputError(f"{out} would be overwritten; choose another --out")
    if out.suffix != ".npz":
        _minari_id(out.resolve())
    elif env.observation_space.shape is None:
        raise InputError("a .npz file holds only arrays; for these observations, name a folder")


def write_dataset(out: Path, log: Logging, description: str) -> None:
    """Whole, or not at all."""
    if out.suffix == ".npz":
        parts = [_npz_columns(episode, log.has_masks) for episode in log.episodes]
        columns: Any = {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}
        with atomic_write(out) as file:
            np.savez_compressed(file, **columns)
        return
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent) as scratch:
        data = Path(scratch, "data")
        _write_minari(data, log, {"dataset_id": _minari_id(out), "description": description})
        out.mkdir(exist_ok=True)  # Windows renames nothing onto a folder, even an empty one
        data.rename(out / "data")


def _minari_id(out: Path) -> str:
    """Under Minari's root, it must be the folder's path from there."""
    import_extra("minari", "offline")
    root = (
        Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser().resolve()
    )
    if out.is_relative_to(root):
        if not re.fullmatch(r"([-\w]+/)*[-\w]+-v\d+", name := out.relative_to(root).as_posix()):
            raise InputError(f"Minari would not list {out}; name it as in group/name-v0")
        return name
    name = re.sub(r"[^-\w]", "-", out.name, flags=re.ASCII)
    return name if re.search(r".-v\d+$", name) else f"{name}-v0"


def _npz_columns(episode: LoggedEpisode, masks: bool) -> dict[str, Any]:
    obs = np.array(episode.observations)
    columns = {"observations": obs[:-1], "next_observations": obs[1:], **episode.columns()}
    return columns | ({NEXT_MASKS: episode.masks[1:]} if masks else {})


def _storable(spec: EnvSpec | None) -> EnvSpec | None:
    if spec is None or not isinstance(spec.entry_point, str):  # which JSON cannot hold
        return None
    wrappers = tuple(replace(w, kwargs=hide_secrets(w.kwargs)) for w in spec.additional_wrappers)
    spec = replace(spec, kwargs=hide_secrets(spec.kwargs), additional_wrappers=wrappers)
    # It may have been passed on under another name, as in a URL.
    return spec if without_secrets(repr(spec)) == repr(spec) else None


def _write_minari(folder: Path, log: Logging, metadata: dict[str, Any]) -> None:
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    space, spec = log.observation_space, _storable(log.env.spec)
    empty: Any = create_empty_array
    storage = MinariStorage.new(folder, space, log.action_space, spec, jpeg_encoding=False)
    storage.update_metadata({**metadata, "minari_version": minari.__version__})
    storage.update_episodes(
        EpisodeBuffer(
            seed=episode.seed,
            observations=concatenate(
                space, episode.observations, empty(space, len(episode.observations))
            ),
            infos={ACTION_MASK: np.array(episode.masks)} if log.has_masks else {},
            **episode.columns(),
        )
        for episode in log.episodes
    )
