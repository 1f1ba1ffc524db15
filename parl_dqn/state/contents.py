"""The containers and helper objects that a user keeps, as data and back again.

Loading imports nothing and calls no constructor of theirs.
"""

import argparse
import collections
import logging
import os
import random
import re
import warnings
from enum import Enum
from itertools import chain, repeat
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium
import numpy as np

from parl_dqn._common.modules import is_users_class
from parl_dqn._common.secrets import secrets_filled, secrets_named

State = dict[str, Any]

KEPT = {"kind": "kept"}  # whatever is in that place stays
_MOST_VALUES, _DEEPEST = 200_000, 30
_FIXED, _GROWING = (tuple, frozenset), (list, collections.deque, set)
_STANDARD = (
    *(*_FIXED, *_GROWING, dict, int, float, SimpleNamespace, argparse.Namespace),
    *(collections.Counter, collections.OrderedDict, collections.defaultdict),
)
_WITHOUT_STATE = (
    *(ModuleType, logging.Logger, os.PathLike, range, slice, re.Pattern, np.dtype),
    *(gymnasium.Space, gymnasium.Env, gymnasium.vector.VectorEnv),
)


class Contents:
    """`known` has objects that are saved elsewhere, by place. A subclass adds kinds of value."""

    def __init__(self, known: dict[str, Any]) -> None:
        self.known, self._places = dict(known), {id(value): name for name, value in known.items()}
        self.unsaved: list[str] = []
        self.kept: list[str] = []
        self._left = 0
        self._classes: dict[str, Any] = {}

    def attribute_state(self, value: Any, place: str) -> Any:
        self._left, places = _MOST_VALUES, dict(self._places)
        try:
            return self.state(value, place, 0)
        except OverflowError:
            self._places = places
            self.unsaved.append(f"{place} (too large)")
            return KEPT

    def warn_of_unsaved(self) -> None:
        if self.unsaved:
            warnings.warn(
                f"a checkpoint cannot hold {', '.join(self.unsaved[:5])}, so a resume is exact "
                "only if training does not depend on that",
                stacklevel=1,
            )

    def state(self, value: Any, place: str, depth: int) -> Any:
        self._left -= 1
        if self._left < 0 or depth > _DEEPEST:
            raise OverflowError
        if type(value) is str and (named := secrets_named(value)) != value:
            return {"kind": "secret", "value": named}
        if type(value) in (bool, int, float, str, type(None)):
            return value
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return {"kind": "number", "value": value.item(), "dtype": value.dtype.name}
        if isinstance(value, bytes):
            return {"kind": "bytes", "value": value.hex()}
        if isinstance(value, Enum):
            return {"kind": "enum", "class": _name(type(value)), "value": value.name}
        if id(value) in self._places:
            return {"kind": "same", "as": self._places[id(value)]}
        if not isinstance(value, _FIXED):
            self.note(value, place)
        found = self.state_of(value, place, depth + 1)
        if found is None or found is KEPT:
            self._places.pop(id(value), None)
            (self.kept if found else self.unsaved).append(f"{place} (a {type(value).__name__})")
        return found or KEPT

    def state_of(self, value: Any, place: str, depth: int) -> State | None:
        def all_of(items: Any, mark: str = "") -> list[Any]:
            return [self.state(item, f"{place}[{mark}{i}]", depth) for i, item in enumerate(items)]

        of_class = {"class": _name(type(value))}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return {"kind": "array", "value": np.array(value)}
        if isinstance(value, (*_FIXED, *_GROWING)):
            most = getattr(value, "maxlen", None)
            return {"kind": "sequence", **of_class, "items": all_of(value), "most": most}
        if isinstance(value, dict):
            entries = {"keys": all_of(value, "key "), "items": all_of(value.values())}
            factory = getattr(value, "default_factory", None)
            return {"kind": "dict", **of_class, **entries, "factory": factory and _name(factory)}
        if (stream := stream_state(value)) is not None:
            return {"kind": "generator", "state": stream}
        if self.is_helper(value):
            attributes = {n: self.state(v, f"{place}.{n}", depth) for n, v in vars(value).items()}
            return {"kind": "object", **of_class, "attributes": attributes}
        return KEPT if isinstance(value, _WITHOUT_STATE) or callable(value) else None

    def is_helper(self, value: Any) -> bool:
        """An object whose attributes are all that there is to it."""
        plain = hasattr(value, "__dict__") and not isinstance(value, type | FunctionType)
        return plain and _may_be_made(type(value)) and not isinstance(value, _WITHOUT_STATE)

    def loaded(self, state: Any, now: Any, place: str) -> Any:
        """`now` is what is in that place. Where it can be, that object is kept."""
        if not isinstance(state, dict):
            return state
        if state["kind"] == "same":
            return self.known[state["as"]]
        if state["kind"] == "kept":
            return self.lacking(place) if now is None else now
        if self._places.get(id(now), place) != place:
            now = None  # it is another place's
        return self.loaded_as(state["kind"], state, now, place)

    def loaded_as(self, kind: str, state: State, now: Any, place: str) -> Any:
        if kind == "number":
            return np.array(state["value"], np.dtype(state["dtype"]))[()]
        if kind == "secret":
            return secrets_filled(state["value"])
        if kind == "bytes":
            return bytes.fromhex(state["value"])
        if kind == "array":
            return self.note(np.array(state["value"]), place)
        if kind == "generator":
            return self.note(seeded_like(state["state"], now), place)
        fits = "class" in state and _name(type(now)) == state["class"]
        made: Any = type(now) if fits else self._class_named(state.get("class"))
        if made is None:
            return self.lacking(place) if now is None else now
        if kind == "enum":
            return made[state["value"]]
        if kind == "sequence":
            return self._sequence(state, made, now if fits else None, place)
        if kind == "dict":
            return self._dict(state, made, now if fits else None, place)
        now = self.note(now if fits else made.__new__(made), place)
        for name, value in state["attributes"].items():
            vars(now)[name] = self.loaded(value, vars(now).get(name), f"{place}.{name}")
        return now

    def note(self, value: Any, place: str) -> Any:
        self.known[place], self._places[id(value)] = value, place
        return value

    def lacking(self, place: str) -> Any:
        self.unsaved.append(f"{place}, which was made in training")

    def _all(self, states: list[Any], olds: Any, place: str, mark: str = "") -> list[Any]:
        pairs = enumerate(zip(states, chain(olds, repeat(None))))
        return [self.loaded(state, old, f"{place}[{mark}{i}]") for i, (state, old) in pairs]

    def _sequence(self, state: State, kind: Any, now: Any, place: str) -> Any:
        if issubclass(kind, _FIXED):
            base: Any = tuple if issubclass(kind, tuple) else frozenset
            return base.__new__(kind, self._all(state["items"], now or (), place))
        if now is None:
            now = kind(maxlen=state["most"]) if kind is collections.deque else kind.__new__(kind)
        items = self._all(state["items"], list(self.note(now, place)), place)
        now.clear()
        (now.update if isinstance(now, set) else now.extend)(items)
        return now

    def _dict(self, state: State, kind: Any, now: Any, place: str) -> Any:
        if now is None:
            now = kind.__new__(kind)
            if state["factory"]:
                now.default_factory = self._class_named(state["factory"]) or self.lacking(place)
        keys = self._all(state["keys"], list(self.note(now, place)), place, "key ")
        old = now.__getitem__ if getattr(now, "default_factory", None) else now.get
        items = self._all(state["items"], [*map(old, keys)], place)
        now.clear()
        for key, item in zip(keys, items):
            now[key] = item
        return now

    def _class_named(self, name: str | None) -> Any:
        """Among those that exist already. Of two with one name, as in a notebook, the later.

        Its module need not have that name: a class may be local, or a namedtuple's.
        """
        if not self._classes:
            self._classes = {_name(kind): kind for kind in _STANDARD}
        if name and name not in self._classes:
            kinds, found = [object], None
            for kind in kinds:
                kinds += (k for k in type.__subclasses__(kind) if k.__base__ is kind)
                found = kind if _name(kind) == name and _may_be_made(kind) else found
            self._classes[name] = found
        return self._classes.get(name or "")


def stream_state(value: Any) -> Any:
    """That of a random generator of NumPy's or Python's; None for anything else."""
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.random.RandomState):
        return value.get_state(legacy=False)
    if type(value) is random.Random:
        version, words, spare = value.getstate()
        return [version, np.array(words), spare]
    return None


def seeded_like(state: Any, now: Any) -> Any:
    """`now` in that state, or a new generator if it is of another kind."""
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


def _name(kind: Any) -> str:
    return f"{getattr(kind, '__module__', '')}:{getattr(kind, '__qualname__', '')}"


def _may_be_made(kind: type) -> bool:
    ours = str(kind.__module__).startswith("parl_dqn.utils.scheduler")
    return kind in _STANDARD or ours or is_users_class(kind)
