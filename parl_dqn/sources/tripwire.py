"""Noticing that somebody else has stepped or reset an environment."""

from typing import Any

_METHODS = "step", "reset"


class Tripwire:
    """Stands in for those methods of each bare environment, until one of them is called."""

    def __init__(self, envs: list[Any]) -> None:
        envs = [env for env in envs if hasattr(env, "__dict__")]
        # Made once: with a callback, they are put in and taken out at every step.
        self._wires = [_Wire(env, name) for env in envs for name in _METHODS]
        self._wires += [_LeftOutOfCopies(env, "__reduce_ex__") for env in envs]
        self._armed = False

    def arm(self) -> None:
        if not self._armed:
            self._armed = True
            self._wires = [wire.put_in() for wire in self._wires]

    def disarm(self) -> bool:
        """Whether it was tripped."""
        tripped = False
        if self._armed:
            self._armed = False
            for wire in self._wires:
                wire.remove()
                tripped |= wire.tripped
        return tripped


class _Wire:
    def __init__(self, env: Any, name: str) -> None:
        self._env, self._name, self.tripped = env, name, False
        self._own: Any = None  # a method set on this environment alone, or another wire

    def put_in(self) -> "_Wire":
        own = self._env.__dict__.get(self._name)
        # What is there may have wrapped this wire, which must then not lead back to it.
        wire = self if own is None else type(self)(self._env, self._name)
        wire._own, wire.tripped = own, False
        self._env.__dict__[self._name] = wire
        return wire

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.tripped = True
        self.remove()
        return self.__wrapped__(*args, **kwargs)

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
