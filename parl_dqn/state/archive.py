"""The file format of checkpoints and run weights: a zip of JSON and .npy arrays, with no pickle."""

import functools
import json
import os
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from parl_dqn._common.arrays import require_whole_members
from parl_dqn._common.errors import InputError
from parl_dqn._common.files import PathLike, atomic_write
from parl_dqn._common.machine import require_ram
from parl_dqn.migrations.checkpoints import upgrade_checkpoint

State = dict[str, Any]  # nested dicts and lists of JSON values and NumPy arrays

VERSIONS = {"checkpoint": 3, "weights": 1}
_MANIFEST = "manifest.json"
_ARRAY = "$array"
_MAP_FROM_BYTES, _LARGEST_PACKED_MANIFEST = 1 << 24, 1 << 28


def write_archive(path: PathLike, kind: str, state: State, facts: State | None = None) -> None:
    """Streams each array from where it lies, so saving needs no second copy in RAM.

    `facts` are about the state, and are not needed to use it.
    """
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:

        def store(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            if not isinstance(value, np.ndarray):
                raise InputError(f"a {type(value).__name__} cannot be stored in a {kind} file")
            name = f"{len(archive.filelist)}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, value, version=(1, 0), allow_pickle=False)
            return {_ARRAY: name}

        manifest = {"format": f"parl_dqn {kind}", "version": VERSIONS[kind], "state": state}
        manifest |= {"facts": facts} if facts else {}
        archive.writestr(_MANIFEST, json.dumps(manifest, default=store))


def require_storable(state: State) -> None:
    def check(value: Any) -> None:
        if not isinstance(value, np.ndarray | np.generic) or value.dtype.hasobject:
            raise TypeError(f"it holds a {type(value).__name__}")

    try:
        json.dumps(state, default=check)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"a state_dict cannot be saved, as {error}; keep to numbers, texts, arrays, and lists "
            "and dicts of them"
        ) from None


def read_archive(path: PathLike, kind: str) -> State:
    """Verifies every checksum first. Large arrays come back mapped from the file, read-only.

    A file of an earlier version comes back in the form of the newest.
    """
    with _refusing_damage(path, kind), zipfile.ZipFile(path) as archive:
        text, manifest = _read_manifest(path, kind, archive)
        if (member := archive.testzip()) is not None:
            raise ValueError(f"wrong checksum in {member}")
        require_whole_members(archive)

        read = functools.cache(functools.partial(_read_array, path, archive))

        def fetch(value: dict[str, Any]) -> Any:
            return read(value[_ARRAY]) if _ARRAY in value else value

        state = json.loads(text, object_hook=fetch)["state"]
        if not isinstance(state, dict):
            raise ValueError("it holds no table of names")
        return upgrade_checkpoint(state, manifest["version"]) if kind == "checkpoint" else state


def read_facts(path: PathLike, kind: str) -> State:
    with _refusing_damage(path, kind), zipfile.ZipFile(path) as archive:
        return dict(_read_manifest(path, kind, archive)[1].get("facts", {}))


def require_same_kind(path: PathLike, kind: str, keys: set[str]) -> None:
    """Only an archive of that kind whose state has those keys may be written over."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return
    with suppress(InputError), _refusing_damage(path, kind), zipfile.ZipFile(path) as archive:
        if _read_manifest(path, kind, archive)[1]["state"].keys() == keys:
            return
    raise InputError(f"{path} is another kind of file, and would be lost; choose another path")


def _read_manifest(path: PathLike, kind: str, archive: zipfile.ZipFile) -> tuple[bytes, State]:
    packed = [info for info in archive.infolist() if info.compress_type != zipfile.ZIP_STORED]
    if any(i.filename == _MANIFEST and i.file_size > _LARGEST_PACKED_MANIFEST for i in packed):
        raise ValueError("its manifest is too large")
    require_ram(f"unpacking {path}", sum(info.file_size for info in packed), "its compression")
    text = archive.read(_MANIFEST)
    manifest = json.loads(text)
    if manifest["format"] != f"parl_dqn {kind}":
        raise InputError(f"{path} is a {manifest['format']} file, not a {kind} file")
    require_version(path, manifest["version"], VERSIONS[kind])
    return text, manifest


def require_version(path: PathLike, version: Any, newest: int) -> None:
    if type(version) is not int or not 1 <= version <= newest:
        raise InputError(
            f"{path} has format version {version}, and this parl_dqn reads up to {newest}; "
            "upgrade parl_dqn"
        )


@contextmanager
def _refusing_damage(path: PathLike, kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # a flipped bit in a zip header can raise nearly anything
        raise InputError(f"{path} is damaged or is not a {kind} file: {error}") from None


def _read_array(path: PathLike, archive: zipfile.ZipFile, name: str) -> np.ndarray:
    info = archive.getinfo(name)
    if info.file_size < _MAP_FROM_BYTES or info.compress_type != zipfile.ZIP_STORED:
        with archive.open(name) as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    with open(path, "rb") as file:
        file.seek(info.header_offset + 26)  # the lengths of the zip header's two variable fields
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        np.lib.format.read_magic(file)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.hasobject:
            raise ValueError(f"{name} holds Python objects")
        return np.memmap(path, dtype, "r", file.tell(), shape, "F" if fortran_order else "C")
