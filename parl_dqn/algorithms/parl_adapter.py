"""Our algorithms under a real `parl.Agent`, which accepts only PARL's own base class."""

from importlib import import_module
from typing import Any

from parl_dqn._common.errors import InputError

_RECIPE = "see 'The real PARL' in docs/parl.md"


def as_parl_algorithm(algorithm: Any) -> Any:
    """A `parl.Algorithm`, for a real `parl.Agent`.

    Args:
        algorithm: One of ours. Every attribute is read and set on it.
    """
    try:
        base = import_module("parl").Algorithm
    except (ImportError, AttributeError, TypeError) as error:  # the last is protobuf's refusal
        cause = str(error).partition("\n")[0]
        raise InputError(f"PARL cannot be used ({cause}); {_RECIPE}") from None

    class Adapter(base):  # type: ignore[misc, valid-type]
        def __init__(self) -> None:
            pass

        # Not __getattr__, which the base class's own learn and predict would come before.
        def __getattribute__(self, name: str) -> Any:
            if name.startswith("__") and name != "__dict__":
                return super().__getattribute__(name)
            return getattr(algorithm, name)

        def __setattr__(self, name: str, value: Any) -> None:
            setattr(algorithm, name, value)

        def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
            return as_parl_algorithm, (algorithm,)

    return Adapter()
