"""The rules of docs/architecture.md, read from the source."""

import ast
import functools
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import parl_dqn

ROOT = Path(parl_dqn.__file__).parent
FRONT_DOORS = {"parl_dqn"}  # it names everything, and loads it lazily
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_bytes())
    )
    for path in ROOT.rglob("*.py")
}


def imports(module):
    """Also those inside functions, and those made for types alone."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = [f"{node.module}.{alias.name}" for alias in node.names]
            yield from (name if name in TREES else node.module for name in inner)


def folder(module):
    return ".".join(module.split(".")[:2])


@pytest.mark.parametrize("unit", [str, folder], ids=["modules", "folders"])
def test_imports_run_one_way(unit):
    graph = TopologicalSorter()
    for module in TREES.keys() - FRONT_DOORS:
        own = {unit(name) for name in imports(module) if name in TREES} - {unit(module)}
        graph.add(unit(module), *own)
    assert len(list(graph.static_order())) > 15


@functools.cache
def reaches(module, library):
    return any(
        name.split(".")[0] == library or (name in TREES and reaches(name, library))
        for name in set(imports(module)) - FRONT_DOORS - {module}
    )


@pytest.mark.parametrize(
    "name",
    ["memory", "env", "sources", "datasets", "evaluation", "state", "settings", "migrations"],
)
def test_experience_and_its_files_need_no_paddle(name):
    modules = [module for module in TREES if folder(module) == f"parl_dqn.{name}"]
    assert modules and not [module for module in modules if reaches(module, "paddle")]
    assert reaches("parl_dqn.agents.loop", "paddle")


def test_only_the_compilers_front_end_needs_paddle():
    inside = [m for m in TREES if folder(m) == "parl_dqn.compiler" and ".frontend" not in m]
    assert len(inside) > 20 and not [module for module in inside if reaches(module, "paddle")]


def test_only_one_folder_imports_ray():
    users = {folder(m) for m in TREES if any(name.split(".")[0] == "ray" for name in imports(m))}
    assert users == {"parl_dqn.distributed"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def defined(tree):
    nodes = list(ast.walk(tree))
    stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
    names = {n.attr for n in stored if ast.unparse(n).startswith("self._") and hasattr(n, "attr")}
    names |= {n.id for n in stored if isinstance(n, ast.Name)}
    names |= {n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    return set(filter(is_private, names))


def borrowed(tree):
    nodes = list(ast.walk(tree))
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)} - defined(tree)
    used |= {a.name for node in nodes if isinstance(node, ast.ImportFrom) for a in node.names}
    return set(filter(is_private, used))


def test_no_module_uses_anothers_private_names():
    ours = set().union(*map(defined, TREES.values()))
    assert "_window" in ours & borrowed(ast.parse("memory._window"))
    ours -= {"_replace", "_learning_rate"}  # also a NamedTuple's, and Paddle's
    assert {m: names for m, tree in TREES.items() if (names := borrowed(tree) & ours)} == {}
