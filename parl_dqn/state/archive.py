"""The file format of checkpoints and run weights: a zip of JSON and .npy arrays, with no pickle."""

import json
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import PathLike, atomic_write
from parl_dqn.state import version1

State = dict[str, Any]  # nested dicts and lists of JSON values and NumPy arrays

VERSIONS = {"checkpoint": 2, "weights": 1}
_MANIFEST = "manifest.json"
_ARRAY = "$array"
_MAP_FROM_BYTES = 1 << 24


def write_archive(path: PathLike, kind: str, state: State) -> None:
    """Streams each array from where it lies, so saving needs no second copy in RAM."""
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
        archive.writestr(_MANIFEST, json.dumps(manifest, default=store))


def read_archive(path: PathLike, kind: str) -> State:
    """Verifies every checksum first. Large arrays come back mapped from the file, read-only.

    A file of an earlier version comes back in the form of the newest.
    """
    with _refusing_damage(path, kind), zipfile.ZipFile(path) as archive:
        text = archive.read(_MANIFEST)
        manifest = json.loads(text)
        if manifest["format"] != f"parl_dqn {kind}":
            raise InputError(f"{path} is a {manifest['format']} file, not a {kind} file")
        require_version(path, manifest["version"], VERSIONS[kind])
        if (member := archive.testzip()) is not None:
            raise ValueError(f"wrong checksum in {member}")

        def fetch(value: dict[str, Any]) -> Any:
            return _read_array(path, archive, value[_ARRAY]) if _ARRAY in value else value

        state = json.loads(text, object_hook=fetch)["state"]
        if (kind, manifest["version"]) == ("checkpoint", 1):
            return version1.upgrade_checkpoint(state)
        return state


def require_version(path: PathLike, version: Any, newest: int) -> None:
    if version not in range(1, newest + 1):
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
