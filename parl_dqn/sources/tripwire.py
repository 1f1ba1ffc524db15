"""Noticing that somebody else has stepped or reset an environment."""

from typing import Any

_METHODS = "step", "reset"


class Tripwire:
    """Stands in for those methods of each bare environment, until a stranger calls one of them."""

    def __init__(self, envs: list[Any]) -> None:
        self._envs, self._wires = [env for env in envs if hasattr(env, "__dict__")], list["_Wire"]()
        self.armed = self.tripped = self.own_turn = False

    def arm(self) -> None:
        """The environments are where their owner has left them."""
        if not self.armed:
            self._wires = [_Wire(self, env, name) for env in self._envs for name in _METHODS]
            self._wires += [_LeftOutOfCopies(self, env, "__reduce_ex__") for env in self._envs]
        self.armed, self.tripped = True, False

    def trip(self) -> None:
        self.armed, self.tripped = False, True
        while self._wires:
            self._wires.pop().remove()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_wires": [], "armed": False}


class _Wire:
    def __init__(self, tripwire: Tripwire, env: Any, name: str) -> None:
        self._tripwire, self._env, self._name = tripwire, env, name
        self._own = vars(env).get(name)  # a method set on this environment alone, or another wire
        vars(env)[name] = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._tripwire.own_turn:
            self._tripwire.trip()
        if self._own is None:
            return getattr(type(self._env), self._name)(self._env, *args, **kwargs)
        return self._own(*args, **kwargs)

    @property
    def __wrapped__(self) -> Any:
        """`inspect.signature` follows it."""
        return self._own or getattr(type(self._env), self._name).__get__(self._env)

    def remove(self) -> None:
        attributes = vars(self._env)
        above = attributes.get(self._name)
        if above is self:
            del attributes[self._name]
            if self._own:
                attributes[self._name] = self._own
            return
        while isinstance(above, _Wire):  # another agent's, which was put in later
            wire, above = above, above._own
            if above is self:
                wire._own = self._own


class _LeftOutOfCopies(_Wire):
    """A copy or a pickle of the environment must not hold wires, which lead to the original."""

    def __call__(self, protocol: int) -> Any:
        recipe = list(self.__wrapped__(protocol))
        if len(recipe) > 2 and isinstance(recipe[2], dict):
            state = recipe[2] = dict(recipe[2])
            for name in (*_METHODS, self._name):
                while isinstance(wire := state.get(name), _Wire):
                    del state[name]
                    state.update({name: wire._own} if wire._own else {})
        return tuple(recipe)
