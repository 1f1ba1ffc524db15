"""The user's modules that a task imports, and the installed packages that they import in turn."""

import ast
import sys
from collections.abc import Collection, Iterator
from importlib.metadata import packages_distributions
from pathlib import Path

from parl_dqn._common.errors import InputError
from parl_dqn._common.modules import is_installed, locations, own_modules
from parl_dqn.aistudio.limits import PYTHON


def own_code(
    named: Collection[str], loaded: Collection[str], search_path: Collection[str]
) -> tuple[dict[Path, Path], list[str]]:
    """The files by their places in the task, and the packages to install.

    `named` are the top modules that the settings name, and `loaded` all that building the agent
    imported. `search_path` is `sys.path` from before that.
    """
    own = {top for top, _ in own_modules()}
    own |= {top for top in named if not any(map(is_installed, locations(top)))} - {"parl_dqn"}
    modules = [
        name
        for name in sorted(sys.modules)
        if (top := name.partition(".")[0]) in own and (top in named or name in loaded)
    ]
    found = dict(filter(None, map(_file_and_root, modules)))
    tops = {root for file, root in found.items() if _top(file.relative_to(root)) in named}
    searched = {Path(folder).resolve() for folder in search_path}
    waiting = []
    for file, root in found.items():
        # What is found beside a named file, or by the code's own sys.path, must keep its place.
        around = [
            top for top in tops if root.is_relative_to(top) and root.resolve() not in searched
        ]
        waiting.append((file.relative_to(min(around, default=root)), file))

    files: dict[Path, Path] = {}
    imported = set(named)
    for place, file in waiting:
        if place not in files:
            files[place] = file
            for level, module in _imports(file):  # also those in functions that have not run yet
                imported.add("" if level else module.partition(".")[0])
                waiting += _files_of(module, level, place, file)
    providers = packages_distributions()
    installed = sorted(imported & sys.modules.keys() - own - {"parl_dqn", "paddle"})
    return files, [package for top in installed for package in providers.get(top, ())]


def _top(place: Path) -> str:
    return place.parts[0].partition(".")[0]


def _file_and_root(name: str) -> tuple[Path, Path] | None:
    """The root is the folder that the module's name starts from."""
    if not (text := getattr(sys.modules[name], "__file__", None)):
        return None
    file = Path(text).absolute()
    return file, file.parents[name.count(".") + (file.stem == "__init__")]


def _imports(file: Path) -> Iterator[tuple[int, str]]:
    """Each module that it may import, with the number of its leading dots."""
    if file.suffix != ".py":
        return
    try:
        tree = ast.parse(file.read_bytes(), feature_version=PYTHON)
    except SyntaxError as error:
        raise InputError(
            f"{file}, line {error.lineno}, cannot run on AI Studio's Python 3.10: {error.msg}"
        ) from None
    run_as_script = ("__name__ == '__main__'", "'__main__' == __name__")
    tree.body = [
        n for n in tree.body if not (isinstance(n, ast.If) and ast.unparse(n.test) in run_as_script)
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield node.level, f"{node.module or ''}.{alias.name}".lstrip(".")


def _files_of(module: str, level: int, place: Path, file: Path) -> list[tuple[Path, Path]]:
    """Those that importing it from `file` would run."""
    parts = module.split(".")
    if not level and parts[0] in sys.stdlib_module_names:
        return []
    folders = [*zip(place.parents, file.parents)]
    stems = [Path(*parts[: count + 1]) for count in range(len(parts))]
    return [
        (there / name, here / name)
        for there, here in (folders[level - 1 : level] if level else folders)
        for stem in stems
        for name in (stem / "__init__.py", Path(f"{stem}.py"))
        if (here / name).is_file()
    ]
