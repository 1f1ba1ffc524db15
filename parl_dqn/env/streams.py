"""The random streams that an environment draws from, so that an episode can be played again."""

import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

import numpy as np

from parl_dqn.env.layers import is_users_layer, layers_of
from parl_dqn.state.contents import seeded_like, stream_state

_DEEPEST, _LONGEST = 4, 256
GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_GLOBAL = "global"


class Streams:
    """Each layer's `np_random`, the generators among the attributes of other people's layers, and
    for those also the global streams. Build it after a reset, which may be what makes them.
    """

    def __init__(self, env: Any) -> None:
        self._layers = layers_of(env)
        self._with_globals = any(map(is_users_layer, self._layers))
        seen = set(map(id, self._layers))
        self._paths = {
            "/".join(map(str, (index, *path))): (layer, path)
            for index, layer in enumerate(self._layers)
            for path in _paths_in(layer, seen, _DEEPEST if _may_nest(layer) else 1)
        }

    def snapshot(self) -> dict[str, Any]:
        """Quick, since it is taken before each episode; `as_data` makes it fit for a file."""
        found = {name: _at(*place) for name, place in self._paths.items()}
        states = {name: stream_state(x) for name, x in found.items() if isinstance(x, GENERATORS)}
        return states | global_streams() if self._with_globals else states

    def restore(self, states: dict[str, Any]) -> None:
        for name in states.keys() & self._paths.keys():
            seeded_like(states[name], _at(*self._paths[name]))
        restore_global_streams(states)

    def seed(self, seed: int) -> None:
        """For an environment that ignores the seed of `reset`. Each stream gets other numbers."""
        for number, place in enumerate(self._paths.values() if self._with_globals else (), 2):
            if type(generator := _at(*place)) is random.Random:
                generator.seed(f"{seed} {number}")
            elif isinstance(generator, np.random.RandomState):
                bits = getattr(np.random, generator.get_state(legacy=False)["bit_generator"])
                generator.set_state(np.random.RandomState(bits([seed, number])).get_state(False))
            elif isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)([seed, number]).state
        random.seed(f"{seed}")
        np.random.seed([seed, 0])

    @contextmanager
    def kept(self) -> Iterator[None]:
        """What `seed` changes is as it was, after the block."""
        before = self.snapshot() if self._with_globals else global_streams()
        try:
            yield
        finally:
            self.restore(before)


def global_streams() -> dict[str, Any]:
    """NumPy's and Python's."""
    return {_GLOBAL: [np.random.get_state(legacy=False), random.getstate()]}


def restore_global_streams(states: dict[str, Any]) -> None:
    if _GLOBAL in states:
        numpys, (version, words, spare) = states[_GLOBAL]
        np.random.set_state(numpys)
        random.setstate((version, tuple(map(int, words)), spare))


def as_data(states: dict[str, Any]) -> dict[str, Any]:
    if _GLOBAL not in states:
        return states
    numpys, (version, words, spare) = states[_GLOBAL]
    return {**states, _GLOBAL: [numpys, [version, np.array(words), spare]]}


@contextmanager
def global_streams_kept() -> Iterator[None]:
    before = global_streams()
    try:
        yield
    finally:
        restore_global_streams(before)


def _may_nest(layer: Any) -> bool:
    return not type(layer).__module__.startswith(("gymnasium.", "parl_dqn."))


def _members(value: Any) -> dict[Any, Any]:
    if isinstance(value, list | tuple | dict):
        short = len(value) <= _LONGEST
        return {} if not short else value if isinstance(value, dict) else dict(enumerate(value))
    return {} if isinstance(value, type | ModuleType) else getattr(value, "__dict__", {})


def _paths_in(value: Any, seen: set[int], depth: int) -> Iterator[tuple[Any, ...]]:
    for key, member in list(_members(value).items()):
        if id(member) in seen:
            continue
        if isinstance(member, GENERATORS):
            seen.add(id(member))
            yield (key,)
        elif depth > 1 and _members(member):
            seen.add(id(member))
            yield from ((key, *path) for path in _paths_in(member, seen, depth - 1))


def _at(value: Any, path: tuple[Any, ...]) -> Any:
    with suppress(LookupError, TypeError):
        for key in path:
            value = value[key] if isinstance(value, list | tuple | dict) else vars(value)[key]
        return value
    return None
