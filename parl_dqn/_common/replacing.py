"""Other values for the length of a block, where a library takes no argument for them."""

import os
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def attribute(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def named(path: str, value: Any) -> Any:
    """`attribute`, by a dotted name."""
    owner, _, name = path.rpartition(".")
    return attribute(pkgutil.resolve_name(owner), name, value)


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    """Whatever else the block has set is undone too."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
