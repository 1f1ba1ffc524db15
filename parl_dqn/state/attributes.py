"""The attributes of a part that users subclass, so that theirs are saved with no code.

Our classes name their own: numbers and arrays in `saved_attributes`, and in `built_attributes`
what a constructor makes again, or what has a `state_dict`.
"""

from itertools import chain
from typing import Any

import numpy as np


def plain_attributes(part: Any) -> dict[str, Any]:
    """Those that our class lists in `saved_attributes`, and the user's, which are found by looking.

    So a built-in part keeps no other number or array directly on itself.
    """
    names = getattr(part, "saved_attributes", ())
    listed = {name: getattr(part, name) for name in names if hasattr(part, name)}
    return {
        name: value
        for name, value in {**listed, **vars(part)}.items()
        if isinstance(value, bool | int | float)
        or (value is None and name in listed)  # as no clipping, which must go over a preset's
        or (isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf")
    }


def named_attributes(kind: type) -> set[str]:
    """All that our classes put on a part. Any other attribute is a user's."""
    lists = (vars(base).get("built_attributes", ()) for base in kind.__mro__)
    return {*getattr(kind, "saved_attributes", ()), *chain(*lists)}


def load_plain_attributes(part: Any, state: dict[str, Any]) -> None:
    for name, value in state.items():
        setattr(part, name, np.array(value) if isinstance(value, np.ndarray) else value)
