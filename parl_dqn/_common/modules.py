"""Telling a user's own code from installed packages, to take it along to another machine."""

import functools
import site
import sys
import sysconfig
from pathlib import Path


def locations(name: str) -> list[Path]:
    """The file or the folders of a module that has been imported."""
    module = vars(sys.modules[name]) if hasattr(sys.modules.get(name), "__dict__") else {}
    paths = module.get("__path__") or [module.get("__file__")]
    return [Path(path).resolve() for path in paths if path]


def is_installed(path: Path) -> bool:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return any(path.is_relative_to(Path(folder).resolve()) for folder in folders)


def own_modules() -> list[tuple[str, Path]]:
    """Every module and package imported so far that came neither with Python nor from pip."""
    names = {name for name in list(sys.modules) if name.isidentifier() and name[:2] != "__"}
    return [
        (name, path)
        for name in sorted(names - {*sys.stdlib_module_names, "parl_dqn"})
        for path in locations(name)
        if path.exists() and not is_installed(path)
        if not any(path.parent.glob("*.dist-info"))  # as after pip install --target
    ]


def is_users_class(kind: type) -> bool:
    """Whether it came neither with Python nor from pip."""
    return is_users_module(str(kind.__module__))


def is_users_module(name: str) -> bool:
    top = name.partition(".")[0]
    if top in (*sys.stdlib_module_names, "parl_dqn"):
        return False
    return top == "__main__" or not _is_installed_module(top)


@functools.cache
def _is_installed_module(name: str) -> bool:
    return any(map(is_installed, locations(name)))
