"""Numba's disk cache, with checksums. Its own runs whatever machine code a damaged file holds."""

import hashlib
import os
import pickle
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


def cache_on_disk(dispatcher: Any) -> None:
    with suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
        dispatcher._cache = _Cache(dispatcher.py_func)


class _Cache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _Files(Path(self.cache_path, self._impl.filename_base), stamp)

    def save_overload(self, *args: Any) -> None:
        with suppress(OSError):  # such as a full disk: the kernel is compiled all the same
            super().save_overload(*args)


class _Files:
    """One for each signature, and no index, which two processes could leave at odds with them."""

    def __init__(self, prefix: Path, source_stamp: Any) -> None:
        self._prefix, self._stamp = prefix, repr((source_stamp, numba.__version__)).encode()

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # whatever is wrong with it, the kernel is compiled again
            content = self._path(key).read_bytes()
            if content[:32] == self._checksum(content[32:]):
                saved_key, data = pickle.loads(content[32:])
                return data if saved_key == key else None
        return None

    def save(self, key: Any, data: Any) -> None:
        body = dumps((key, data))
        with tempfile.TemporaryDirectory(dir=self._prefix.parent) as scratch:
            Path(scratch, "kernel").write_bytes(self._checksum(body) + body)
            os.replace(Path(scratch, "kernel"), self._path(key))

    def _checksum(self, body: bytes) -> bytes:
        return hashlib.sha256(self._stamp + body).digest()

    def _path(self, key: Any) -> Path:
        name = repr(key[:2]).encode()  # the signature and the processor
        return Path(f"{self._prefix}.{hashlib.sha256(name).hexdigest()[:16]}.nbc")
