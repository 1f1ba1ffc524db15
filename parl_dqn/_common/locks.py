"""A lock that does not keep its owner from being copied."""

import threading
from typing import Any


class Lock(type(threading.RLock())):  # type: ignore[misc]
    """Re-entrant. A copy or a pickle of it is a new one."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()
