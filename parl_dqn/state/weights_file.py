"""The file of `Agent.save`: PARL's pickled dict of arrays, read without running any code."""

import io
import json
import pickle
import pickletools
import re
import zlib
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import PathLike, atomic_write
from parl_dqn._common.own_files import require_replaceable
from parl_dqn.state.archive import read_archive, require_version

_VERSION = 1
# Unpickling stops before this line, so PARL and Paddle never see it.
_TRAILER = re.compile(rb"\nparl_dqn weights (\d+) crc32 ([0-9a-f]{8})\n")
_PADDLE_NAME_TABLE = "StructuredToParameterName@@"


def write_weights(path: PathLike, weights: dict[str, np.ndarray]) -> None:
    # PARL's and Paddle's files of weights are pickles too, and their programs save over them.
    require_replaceable(Path(path), "a file of weights", lambda data: data[:1] in (b"", b"\x80"))
    buffer = io.BytesIO()
    _ForAnyNumPy(buffer, protocol=4).dump(weights)
    body = buffer.getvalue()
    with atomic_write(path) as file:
        file.write(body + b"\nparl_dqn weights %d crc32 %08x\n" % (_VERSION, zlib.crc32(body)))


def read_weights(path: PathLike) -> dict[str, np.ndarray]:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if data.startswith(b"PK"):
        return read_archive(path, "weights")
    if trailer := _TRAILER.search(data, max(0, len(data) - 64)):
        require_version(path, int(trailer[1]), _VERSION)
        if zlib.crc32(data[: trailer.start()]) != int(trailer[2], 16):
            raise InputError(f"{path} is damaged: its checksum is wrong")
    try:
        for opcode, argument, _ in pickletools.genops(data):  # it also checks each length
            if opcode.name.endswith("PUT") and cast(int, argument) > len(data):
                raise ValueError("it asks for a table far larger than itself")
        stored = _ArraysOnly(io.BytesIO(data)).load()
        stored.pop(_PADDLE_NAME_TABLE, None)
        return {name: array.value for name, array in stored.items()}
    except Exception as error:  # a broken pickle can raise nearly anything
        raise InputError(f"{path} is damaged or is not a file of weights: {error}") from None


def table_as_array(table: dict[str, Any]) -> np.ndarray:
    """A file of weights holds nothing but arrays."""
    return np.frombuffer(json.dumps(table).encode(), np.uint8).copy()


def table_in(weights: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Empty if there is none."""
    if key not in weights:
        return {}
    try:
        return dict(json.loads(np.asarray(weights[key], np.uint8).tobytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{key} is damaged: {error}") from None


class _ForAnyNumPy(pickle.Pickler):
    """NumPy 2 would name a private module of its own, which NumPy 1 lacks."""

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is np.ndarray:
            return np.ndarray, ((0,), "b"), obj.__reduce__()[2]
        return NotImplemented


class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch(r"[biuf]\d+", code):
            raise ValueError(f"it holds an array of {code!r}, not of numbers")
        self.value = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.value = self.value.newbyteorder(state[1])


class _Array:
    """Stands in for an ndarray, whose own unpickling can be made to read arbitrary memory."""

    value: np.ndarray

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran_order, data = state
        self.value = np.frombuffer(data, dtype.value).reshape(
            shape, order="F" if fortran_order else "C"
        )


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "collections.OrderedDict": OrderedDict,
            "numpy.dtype": _Dtype,
            "numpy.ndarray": _Array,
            "numpy.core.multiarray._reconstruct": _Array,
            "numpy._core.multiarray._reconstruct": _Array,
            "_codecs.encode": lambda text, _: text.encode("latin1"),  # bytes, in protocol 2
        }
        if f"{module}.{name}" not in allowed:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays are read")
        return allowed[f"{module}.{name}"]
