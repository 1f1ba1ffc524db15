"""Digests of the user's code that some settings lead to, so that two versions of it never mix.

Only what is reached counts, so another class in the same file may change freely. Nor do comments.
"""

import copyreg
import dis
import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from parl_dqn._common.importing import find_named
from parl_dqn._common.modules import is_installed, is_users_class, is_users_module
from parl_dqn._common.ownership import stands_in_for
from parl_dqn._common.secrets import hide_secrets
from parl_dqn.env.named import maker_of
from parl_dqn.env.recipe import wrapper_parts
from parl_dqn.env.streams import GENERATORS
from parl_dqn.settings.schema import PARTS, Settings
from parl_dqn.settings.stored import holds_objects

Digests = dict[str, str]  # by the name of a function, or of a value

_VALUE = "the value of "  # running the code may change these, and never a function
_DEEPEST = 12
_INSIDE = {
    partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    cached_property: ("func",),
    **dict.fromkeys((staticmethod, classmethod), ("__func__",)),
    MethodType: ("__func__", "__self__"),
}


def code_digests(settings: Settings) -> Digests:
    """Empty if all of it is installed code. A name that leads nowhere is refused elsewhere."""
    walk = _Walk()
    named = [(name, getattr(settings, name)) for name in ("env", *PARTS)]
    for setting, value in [*named, *(("wrappers", wrapper_parts(w)[0]) for w in settings.wrappers)]:
        with suppress(Exception):
            if setting == "env" and isinstance(value, str):
                walk.note(setting, maker_of(value), if_users=True)
            elif isinstance(value, str):
                walk.note(setting, find_named(setting, value) if ":" in value else 0, if_users=True)
            else:  # an environment that is an object has its state in its attributes
                walk.note(setting, value if callable(value) else type(value), if_users=True)
    for name, value in settings:
        if (name.endswith("_args") or name == "wrappers") and holds_objects(value):
            walk.note(name, value)  # the settings file has only a note of it
    return walk.digests


def functions_in(digests: Digests) -> Digests:
    return {name: digest for name, digest in digests.items() if not name.startswith(_VALUE)}


def digest_of(value: Any) -> str:
    """Of any value, with the user's code in it."""
    (walk := _Walk()).note("", value)
    return _hashed(repr(sorted(walk.digests.items())))


def _hashed(data: str | bytes) -> str:
    data = data.encode(errors="replace") if isinstance(data, str) else data
    return hashlib.sha256(data).hexdigest()[:16]


class _Walk:
    def __init__(self) -> None:
        self.digests: Digests = {}
        self._seen: dict[int, Any] = {}  # which keeps each alive, so that no id recurs
        self._texts: dict[tuple[int, int], tuple[Any, str]] = {}  # by id and depth, likewise

    def note(self, name: str, value: Any, if_users: bool = False) -> None:
        count, text = len(self._seen), self._text(hide_secrets({name: value})[name], 0)
        is_code = isinstance(value, type | FunctionType) and value.__qualname__ == name
        if not is_code and (len(self._seen) > count or not if_users):
            self._keep(_VALUE + name, text)

    def _keep(self, name: str, text: str | bytes) -> None:
        """Two things of one name, such as lambdas, share an entry."""
        known = self.digests.get(name, "").split()
        self.digests[name] = " ".join(sorted({*known, _hashed(text)}))

    def _text(self, value: Any, depth: int) -> str:
        """The same in every process. Code stands by its name, and gets entries of its own."""
        if isinstance(value, Enum):
            return self._text(type(value), depth) + f"{value.name}" + self._text(value.value, depth)
        if value is None or isinstance(value, GENERATORS):  # often unseeded, or made on first use
            return "None"
        if isinstance(value, int | float | str | bytes | range | PurePath):
            return repr(value)
        if (key := (id(value), depth)) not in self._texts:
            self._texts[key] = value, self._new_text(value, depth)
        return self._texts[key][1]

    def _new_text(self, value: Any, depth: int) -> str:
        inner = partial(self._text, depth=depth + 1)
        if isinstance(value, type | FunctionType):
            value = stands_in_for(value) or value
            if id(value) not in self._seen and is_users_class(value):  # type: ignore[arg-type]
                self._seen[id(value)] = value
                self._class(value) if isinstance(value, type) else self._function(value)
            wrapped = vars(value).get("__wrapped__")
            return value.__qualname__ + (inner(wrapped) if wrapped else "")
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            return f"{value.dtype}{value.shape}{_hashed(value.tobytes())}"
        if depth == _DEEPEST:
            return ""
        if isinstance(value, dict):
            return _hashed(repr([(inner(k), inner(v)) for k, v in hide_secrets(value).items()]))
        if isinstance(value, list | tuple | set | frozenset | np.ndarray):
            texts = [*map(inner, value.flat if isinstance(value, np.ndarray) else value)]
            return _hashed(repr(sorted(texts) if isinstance(value, set | frozenset) else texts))
        if type(value) in _INSIDE:
            return inner([getattr(value, name) for name in _INSIDE[type(value)]])
        if type(value).__module__.startswith("pandas") and hasattr(value, "to_csv"):
            return _hashed(value.to_csv())
        return _hashed(repr([*map(inner, (type(value), *_contents(value)))]))

    def _class(self, kind: type) -> None:
        methods = sorted(n for n, v in vars(kind).items() if isinstance(v, FunctionType))
        self._keep(kind.__qualname__, self._text([kind.__bases__, methods], 0))
        for name, value in vars(kind).items():
            if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_")):
                self.note(f"{kind.__qualname__}.{name}", value)
        for name, field in vars(kind).get("__dataclass_fields__", {}).items():
            if callable(field.default_factory):
                self.note(f"{kind.__qualname__}.{name}", field.default_factory)

    def _function(self, function: FunctionType) -> None:
        code, title = function.__code__, function.__qualname__
        if code.co_filename.startswith("<string") and title.endswith("__"):
            code = (lambda: None).__code__  # a dataclass's, whose fields count already
        steps = [*_instructions(code)]
        self._keep(title, repr([(op, self._text(argument, 0)) for op, argument in steps]))
        if defaults := _defaults_of(function):
            self.note(f"{title}'s defaults", defaults)
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):  # it is still empty
                if name != "__class__":
                    self.note(name, cell.cell_contents)
        names = {name for op, name in steps if op.startswith("LOAD_") and isinstance(name, str)}
        for name in sorted({name for op, name in steps if op == "LOAD_GLOBAL"}):
            if name in function.__globals__:
                self._global(name, function.__globals__[name], names)
        for (_, level), (op, name) in zip(steps, steps[2:]):
            if op == "IMPORT_NAME":
                self._imported_late((function.__module__ if level else name).partition(".")[0])

    def _global(self, name: str, value: Any, names: set[str]) -> None:
        if not isinstance(value, ModuleType):
            self.note(name, value)
        elif is_users_module(value.__name__):
            for member in sorted(names & vars(value).keys()):
                self._global(member, vars(value)[member], names - {member})

    def _imported_late(self, name: str) -> None:
        """Importing would run it, so its whole file or package counts."""
        with suppress(ImportError, ValueError, OSError):
            is_ours = name in (*sys.stdlib_module_names, "parl_dqn")
            if is_ours or (spec := importlib.util.find_spec(name)) is None:
                return
            for place in map(Path, spec.submodule_search_locations or [spec.origin or "-"]):
                if not is_installed(place.resolve()):
                    for path in place.rglob("*.py") if place.is_dir() else [place]:
                        self._keep(name, b"\n".join(path.read_bytes().splitlines()))


def _contents(value: Any) -> list[Any]:
    """What pickle would save of an object, without what it has cached."""
    attributes = getattr(value, "__dict__", {})
    if isinstance(value, ModuleType):
        return [value.__name__]
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        saved = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(saved, str):  # a library's function, which may wrap one of the user's
            return [saved, attributes.get("__wrapped__")]
        parts = [*saved[1:3], *(list(items or ()) for items in saved[3:5])]
    except Exception:  # such as a file or a lock
        parts = [dict(attributes)] * is_users_class(type(value))
    cached = {n for n in attributes if isinstance(getattr(type(value), n, None), cached_property)}
    return [
        {name: x for name, x in part.items() if name not in cached} if type(part) is dict else part
        for part in parts
    ]


def _defaults_of(function: FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return dict(zip(names[::-1], (function.__defaults__ or ())[::-1])) | (
        function.__kwdefaults__ or {}
    )


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    """Without what depends on the layout of the source. A jump is counted in instructions."""
    steps = [s for s in dis.get_instructions(code) if s.opname not in ("NOP", "EXTENDED_ARG")]
    offsets = [step.offset for step in steps]
    for step in steps:
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)
        elif step.opcode in dis.hasjrel or step.opcode in dis.hasjabs:
            yield step.opname, int(np.searchsorted(offsets, step.argval))
        else:
            yield step.opname, step.argval
