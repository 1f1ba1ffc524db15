"""A part's reference to the agent that holds it."""

import weakref
from typing import Any


class BackReference:
    """An attribute that does not keep its value alive.

    A cycle would leave a dropped agent to the garbage collector, which counts objects and not
    bytes, and so lets replay memories pile up.
    """

    def __get__(self, part: Any, kind: type) -> Any:
        return self if part is None else part.weak_owner()

    def __set__(self, part: Any, owner: Any) -> None:
        part.weak_owner = _Reference(owner)


class _Reference(weakref.ref[Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        """In a copy or a pickle of the agent, it points at the new agent."""
        return _Reference, (self(),)
