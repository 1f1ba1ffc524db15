"""The containers and helper objects that a user keeps on a part, as data and back again."""

import dis
import functools
import logging
import os
import random
import re
from collections import deque
from collections.abc import Iterator
from enum import Enum
from itertools import chain, repeat
from types import FunctionType, ModuleType
from typing import Any

import gymnasium
import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn._common.modules import is_users_class

_MOST_VALUES, _DEEPEST = 200_000, 30
_LIBRARIES = "parl_dqn", "paddle", "parl", "gymnasium", "builtins", "typing", "abc"
_SEQUENCES = {"list": list, "tuple": tuple, "deque": deque, "set": set}
_WITHOUT_STATE = (
    *(ModuleType, logging.Logger, os.PathLike, range, slice, bytes, frozenset, Enum, re.Pattern),
    *(np.dtype, gymnasium.Space, gymnasium.Env, gymnasium.vector.VectorEnv),
)
_KEPT = {"kind": "kept"}  # whatever the part has in that place stays


def own_names(part: Any) -> list[str]:
    """Its attributes that no library's class sets."""
    kind: Any = type(part)
    return [name for name in getattr(part, "__dict__", ()) if name not in _set_by_libraries(kind)]


@functools.cache
def _set_by_libraries(kind: Any) -> set[str]:
    bases = (base for base in kind.__mro__ if base.__module__.partition(".")[0] in _LIBRARIES)
    functions = (f for base in bases for f in vars(base).values() if isinstance(f, FunctionType))
    codes = (code for f in functions for code in dis.get_instructions(getattr(f, "__wrapped__", f)))
    return {code.argval for code in codes if code.opname == "STORE_ATTR"}


class Contents:
    """`known` has objects that are saved elsewhere, by name. A subclass adds kinds of value."""

    def __init__(self, known: dict[str, Any]) -> None:
        self.known, self._names = dict(known), {id(value): name for name, value in known.items()}
        self.unsaved: list[str] = []
        self._left = 0

    def attribute_state(self, value: Any, place: str) -> Any:
        self._left, names = _MOST_VALUES, dict(self._names)
        try:
            return self.state(value, place, 0)
        except OverflowError:
            self._names = names
            self.unsaved.append(f"{place} (too large)")
            return _KEPT

    def state(self, value: Any, place: str, depth: int) -> Any:
        self._left -= 1
        if self._left < 0 or depth > _DEEPEST:
            raise OverflowError
        if type(value) in (bool, int, float, str, type(None)):
            return value
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            return {"kind": "array", "value": np.array(value), "scalar": np.isscalar(value)}
        if id(value) in self._names:
            return {"kind": "same", "as": self._names[id(value)]}
        if not isinstance(value, tuple):
            self._names[id(value)] = place
        found = self.state_of(value, place, depth + 1)
        if found is None or found is _KEPT:
            self._names.pop(id(value), None)
            self.unsaved += [f"{place} (a {type(value).__name__})"] * (found is None)
        return found or _KEPT

    def state_of(self, value: Any, place: str, depth: int) -> dict[str, Any] | None:
        def all_of(items: Any) -> list[Any]:
            return [self.state(item, f"{place}[{i}]", depth) for i, item in enumerate(items)]

        for name, kind in _SEQUENCES.items():
            if isinstance(value, kind):
                return {
                    "kind": name,
                    "items": all_of(value),
                    "most": getattr(value, "maxlen", None),
                }
        if isinstance(value, dict):
            keys = [self.state(key, f"a key of {place}", depth) for key in value]
            return {"kind": "dict", "keys": keys, "items": all_of(value.values())}
        if isinstance(value, np.random.Generator):
            return {"kind": "generator", "state": value.bit_generator.state}
        if isinstance(value, np.random.RandomState):
            return {"kind": "generator", "state": value.get_state(legacy=False)}
        if type(value) is random.Random:
            version, words, spare = value.getstate()
            return {"kind": "generator", "state": [version, np.array(words), spare]}
        if isinstance(value, _WITHOUT_STATE) or (callable(value) and not self.is_helper(value)):
            return _KEPT
        if not self.is_helper(value):
            return None
        attributes = {n: self.state(v, f"{place}.{n}", depth) for n, v in vars(value).items()}
        return {"kind": "object", "attributes": attributes}

    def is_helper(self, value: Any) -> bool:
        """An object of the user's own class, whose attributes are all that there is to it."""
        return (
            hasattr(value, "__dict__")
            and not isinstance(value, type)
            and is_users_class(type(value))
        )

    def loaded(self, state: Any, now: Any, place: str) -> Any:
        """`now` is what the part has in that place. Where it can be, that object is kept."""
        if not isinstance(state, dict):
            return state
        if state["kind"] == "kept":
            return now
        if state["kind"] == "same":
            return self.known[state["as"]]
        if state["kind"] == "array":
            return state["value"][()] if state["scalar"] else np.array(state["value"])
        if id(now) in self._names and self._names[id(now)] != place:
            now = None  # it is another place's
        return self.loaded_as(state["kind"], state, now, place)

    def loaded_as(self, kind: str, state: dict[str, Any], now: Any, place: str) -> Any:
        def all_of(olds: Iterator[Any]) -> list[Any]:
            items = enumerate(state["items"])
            return [self.loaded(item, next(olds, None), f"{place}[{i}]") for i, item in items]

        if kind == "tuple":
            items = all_of(iter(now if isinstance(now, tuple) else ()))
            return now._make(items) if hasattr(now, "_make") else tuple(items)
        if kind in _SEQUENCES:
            if not isinstance(now, _SEQUENCES[kind]):
                now = deque(maxlen=state["most"]) if kind == "deque" else _SEQUENCES[kind]()
            items = all_of(iter(list(self.note(now, place))))
            now.clear()
            (now.update if kind == "set" else now.extend)(items)
        elif kind == "dict":
            now = self.note(now if isinstance(now, dict) else {}, place)
            keys = [
                self.loaded(k, old, place)
                for k, old in zip(state["keys"], chain(now, repeat(None)))
            ]
            items = all_of(map(now.get, keys))
            now.clear()
            for key, item in zip(keys, items):
                now[key] = item
        elif kind == "generator":
            now = self.note(_seeded_like(state["state"], now), place)
        elif now is None:
            raise InputError(
                f"{place} was made in training, and cannot be made again; make it in __init__"
            )
        else:
            self.note(now, place)
            for name, value in state["attributes"].items():
                vars(now)[name] = self.loaded(value, vars(now).get(name), f"{place}.{name}")
        return now

    def note(self, value: Any, place: str) -> Any:
        self.known[place], self._names[id(value)] = value, place
        return value


def _seeded_like(state: Any, now: Any) -> Any:
    if isinstance(state, list):
        now = now if isinstance(now, random.Random) else random.Random()
        now.setstate((state[0], tuple(state[1].tolist()), state[2]))
    elif "gauss" in state:
        now = now if isinstance(now, np.random.RandomState) else np.random.RandomState()
        now.set_state(state)
    else:
        now = now if isinstance(now, np.random.Generator) else np.random.default_rng()
        now.bit_generator.state = state
    return now
