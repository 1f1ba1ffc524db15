"""Importing what a setting names as `module:Name` or `file.py:Name`. Importing runs that code."""

import hashlib
import re
import sys
from functools import partial
from importlib import import_module, util
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from parl_dqn._common.errors import InputError, suggestion
from parl_dqn._common.modules import is_installed

_ENV_LIBRARIES = "gymnasium", "gym", "pettingzoo"
_OWN_CODE = "name a class or a function in a file of your own"


def find_named(setting: str, text: str) -> Any:
    place, _, name = text.rpartition(":")
    return member_of(setting, import_named(setting, place, name), name)


def import_named(setting: str, place: str, name: str = "") -> ModuleType:
    """A file is imported once, however it is named, and finds its neighbours as a script does."""
    place = place.replace("\\", "/")  # so that a run from Windows opens anywhere
    path = Path(place).expanduser()
    dotted = place.removesuffix(".py").removeprefix("./").replace("/", ".")
    is_module = all(part.isidentifier() for part in dotted.split("."))
    try:
        if place.endswith(".py") and path.is_file():
            return _import_file(path.resolve(), dotted if is_module else None)
        if dotted.partition(".")[0] in sys.stdlib_module_names or dotted.endswith(".__main__"):
            raise InputError(
                f"{setting}: {place}:{name} is a part of Python, or a program; {_OWN_CODE}"
            )
        if is_module:  # also a file's name on a cluster's node, which gets it as a module
            _search_if_it_holds(Path.cwd(), dotted)
            return import_module(dotted)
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
        _require_related(setting, name, found)
        return found
    if module.__name__ == "__main__":
        raise InputError(
            f"{setting}: {name} was defined in a script or a notebook, and is not stored in the "
            f"run; hand it over in Python, as in resume(run_dir, {setting}=...)"
        )
    hint = suggestion(name, set(dir(module)) - {name})
    raise InputError(f"{setting}: {module.__name__} has no class {name}{hint}")


def _require_related(setting: str, name: str, found: Any) -> None:
    """Settings may come from a stranger, and choose the arguments too."""
    while isinstance(found, partial):
        found = found.func
    module = sys.modules.get(getattr(found, "__module__", None) or "builtins")
    top = getattr(module, "__name__", "").partition(".")[0]
    file = getattr(module, "__file__", None)
    foreign = is_installed(Path(file).resolve()) if file else top in sys.stdlib_module_names
    if isinstance(found, type) and setting in ("env", "wrappers"):
        fits = hasattr(found, "step") or (setting == "wrappers" and not foreign)
    elif setting in ("env", "wrappers") and (foreign or top == "parl_dqn"):
        about = f"{name} {getattr(found, '__annotations__', {}).get('return')}"
        fits = _knows_environments(module) and bool(re.search("(?i)env|make|wrap", about))
    else:  # the other parts must be classes, which their callers check
        return
    if not fits:
        kind = "a wrapper" if setting == "wrappers" else "an environment"
        raise InputError(f"{setting}: {name} does not seem to make {kind}; {_OWN_CODE}")


def _knows_environments(module: Any) -> bool:
    """Whether it imports such a library, or has a class that can be stepped."""
    return any(
        x.__name__.partition(".")[0] in _ENV_LIBRARIES
        if isinstance(x, ModuleType)
        else isinstance(x, type) and hasattr(x, "step") and hasattr(x, "reset")
        for x in vars(module).values()
    )


def _import_file(path: Path, dotted: str | None) -> ModuleType:
    # In a package it may import its neighbours relatively, so the longer name goes first.
    if dotted:
        _search_if_it_holds(Path.cwd(), dotted)
    _search(path.parent)
    for name in (dotted, path.stem):
        if name and _origin(name) == path:
            return import_module(name)
    name = f"file_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"  # another module has its name
    if name not in sys.modules:
        spec: Any = util.spec_from_file_location(name, path)
        sys.modules[name] = module = util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search_if_it_holds(folder: Path, module: str) -> None:
    """Else a stranger's folder would supply whatever a library only tries to import."""
    top = module.partition(".")[0]
    if not (top in sys.modules or util.find_spec(top)) and PathFinder.find_spec(top, [str(folder)]):
        _search(folder)


def _search(folder: Path) -> None:
    """Last, so that it hides no installed package."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _origin(name: str) -> Path | None:
    try:
        spec = util.find_spec(name)
    except (ImportError, ValueError):
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None
