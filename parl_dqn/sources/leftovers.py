"""Finding state that an environment carries from one episode to the next, and does not offer.

An episode is brought back by replaying it. Whatever then still differs came from earlier ones.
"""

import zlib
from collections import deque
from enum import Enum
from itertools import chain
from typing import Any

import numpy as np

from parl_dqn._common.modules import is_users_class
from parl_dqn.env.layers import is_users_layer, layers_of
from parl_dqn.env.statistics import offers_state
from parl_dqn.state.contents import stream_state

_LARGEST, _DEEPEST = 10_000, 3  # a table of data is not state


def fingerprints(env: Any) -> dict[str, int]:
    """A checksum for each attribute of the layers that a user or another package wrote."""
    return {
        f"{type(layer).__name__}.{name}": zlib.crc32(repr(plain).encode())
        for layer in layers_of(env)
        if is_users_layer(layer) and not offers_state(layer)
        for name, value in getattr(layer, "__dict__", {}).items()
        if (plain := _plain(value, 0)) is not None
    }


def _plain(value: Any, depth: int) -> Any:
    if isinstance(value, bool | int | float | np.number | np.bool_ | str | bytes | Enum):
        return str(value)
    if (stream := stream_state(value)) is not None:
        return _plain(stream, 0)
    if (
        isinstance(value, np.ndarray)
        and value.dtype.kind in "biuf"
        and value.size <= 100 * _LARGEST
    ):
        return zlib.crc32(np.ascontiguousarray(value).tobytes())
    if depth == _DEEPEST:
        return None
    if isinstance(value, dict | list | tuple | deque | set):
        if len(value) > _LARGEST or isinstance(value, set):
            return len(value)
        return [
            _plain(v, depth + 1)
            for v in (chain(*value.items()) if isinstance(value, dict) else value)
        ]
    if is_users_class(type(value)) and not hasattr(value, "step"):
        return _plain(getattr(value, "__dict__", None), depth + 1)
    return None
