"""Folders that are searched for a user's modules, and never for anybody else's.

On `sys.path`, a stranger's run folder would also supply whatever a library only tries to import.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from traceback import walk_stack
from typing import Any

_asked = ContextVar("asked", default="")


class _Finder:
    """It answers for a name in the settings, and for imports while what it has found is running."""

    def __init__(self) -> None:
        self.folders: list[str] = []
        self.found: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        modules = (str(f.f_globals.get("__name__")) for f, _ in walk_stack(sys._getframe(1)))
        for_them = any(module.partition(".")[0] in self.found for module in modules)
        wanted = _asked.get() == name or for_them or (self.found and _is_entry_point(name))
        if path is None and wanted:
            spec = PathFinder.find_spec(name, self.folders)
            if spec is not None and spec.submodule_search_locations is not None:
                # A namespace package would look for its folder on sys.path again.
                spec.submodule_search_locations = [*spec.submodule_search_locations]
            self.found.update([name] * (spec is not None))
            return spec
        return None


def _is_entry_point(name: str) -> bool:
    """A user's module may register an environment as "another_module:Class"."""
    registry = getattr(sys.modules.get("gymnasium"), "registry", {})
    return any(
        str(spec.entry_point).startswith((f"{name}:", f"{name}.")) for spec in registry.values()
    )


_finder = _Finder()


@contextmanager
def searching(*folders: Path, only: str) -> Iterator[None]:
    """Meanwhile that one module is looked for in those folders too, after `sys.path`."""
    if _finder not in sys.meta_path:
        sys.meta_path.append(_finder)
    _finder.folders[:] = dict.fromkeys([*map(str, folders), *_finder.folders])
    token = _asked.set(only)
    try:
        yield
    finally:
        _asked.reset(token)


def count_as_own(module: str) -> None:
    _finder.found.add(module)


def folders_in_use() -> list[str]:
    """For processes that have to unpickle a user's classes."""
    return list(_finder.folders) if _finder.found else []
