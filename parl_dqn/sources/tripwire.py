"""Noticing that somebody else has stepped or reset an environment."""

from typing import Any

_METHODS = "step", "reset"


class Tripwire:
    """Stands in for those methods of each bare environment, until one of them is called."""

    def __init__(self, envs: list[Any]) -> None:
        self._envs = [env for env in envs if hasattr(env, "__dict__")]
        self._wires: list[_Wire] = []

    def arm(self) -> None:
        if not self._wires:
            self._wires = [_Wire(env, name) for env in self._envs for name in _METHODS]
            self._wires += [_LeftOutOfCopies(env, "__reduce_ex__") for env in self._envs]

    def disarm(self) -> bool:
        """Whether it was tripped."""
        wires, self._wires = self._wires, []
        for wire in reversed(wires):
            wire.remove()
        return any(wire.tripped for wire in wires)


class _Wire:
    def __init__(self, env: Any, name: str) -> None:
        self._env, self._name, self.tripped = env, name, False
        self._own: Any = vars(env).get(name)  # set on this environment alone, or another wire
        vars(env)[name] = self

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
            attributes.update({self._name: self._own} if self._own else {})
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
