"""Importing what a setting names as `module:Name` or `file.py:Name`. Importing runs that code."""

import hashlib
import sys
from importlib import import_module, util
from pathlib import Path
from types import ModuleType
from typing import Any

from parl_dqn._common.errors import InputError, suggestion
from parl_dqn._common.own_folders import count_as_own, searching


def find_named(setting: str, text: str) -> Any:
    place, _, name = text.rpartition(":")
    return member_of(setting, import_named(setting, place), name)


def import_named(setting: str, place: str) -> ModuleType:
    """A file is imported once, however it is named, and finds its neighbours as a script does."""
    path = Path(place).expanduser()
    dotted = place.removesuffix(".py").removeprefix("./").replace("/", ".")
    is_module = all(part.isidentifier() for part in dotted.split("."))
    try:
        if place.endswith(".py") and path.is_file():
            return _import_file(path.resolve(), dotted if is_module else None)
        if is_module:  # also a file's name on a cluster's node, which gets it as a module
            return _imported(dotted, Path.cwd())
    except ModuleNotFoundError as error:
        if not (place.endswith(".py") and not path.is_file()):
            raise InputError(
                f"{setting}: cannot import {error.name}; install it, run from the folder that "
                "holds it, or add that folder to PYTHONPATH"
            ) from None
    if place.endswith(".py"):
        raise InputError(f"{setting}: there is no file {place}, seen from {Path.cwd()}")
    raise InputError(f"{setting} must be module:Class or file.py:Class, as in my_file:MyClass")


def member_of(setting: str, module: ModuleType, name: str) -> Any:
    if callable(found := getattr(module, name, None)):
        return found
    if module.__name__ == "__main__":
        raise InputError(
            f"{setting}: {name} was defined in a script or a notebook, and is not stored in the "
            f"run; hand it over in Python, as in resume(run_dir, {setting}=...)"
        )
    hint = suggestion(name, set(dir(module)) - {name})
    raise InputError(f"{setting}: {module.__name__} has no class {name}{hint}")


def _import_file(path: Path, dotted: str | None) -> ModuleType:
    # In a package it may import its neighbours relatively, so the longer name goes first.
    folders = path.parent, *[Path.cwd()] * bool(dotted)
    for name in (dotted, path.stem):
        if name and _origin(name, folders) == path:
            count_as_own(name.partition(".")[0])
            return _imported(name)
    name = f"file_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"  # another module has its name
    count_as_own(name)
    if name not in sys.modules:
        spec: Any = util.spec_from_file_location(name, path)
        sys.modules[name] = module = util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _imported(name: str, *folders: Path) -> ModuleType:
    """Only the name itself is looked for there, not what an installed module imports in turn."""
    with searching(*folders, only=name.partition(".")[0]):
        return import_module(name)


def _origin(name: str, folders: tuple[Path, ...]) -> Path | None:
    try:
        with searching(*folders, only=name.partition(".")[0]):
            spec = util.find_spec(name)
    except (ImportError, ValueError):
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None
