"""Pickles for another process of the same call, with the classes that it could not import."""

import io
import sys
from types import FunctionType
from typing import Any

import cloudpickle

from parl_dqn._common.errors import InputError
from parl_dqn._common.modules import is_users_class


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A module that was loaded by its path goes by value too, as a notebook's cells do."""
        if isinstance(value, type | FunctionType) and is_users_class(value):  # type: ignore[arg-type]
            module, top = sys.modules.get(value.__module__), str(value.__module__).split(".")[0]
            if module and not any(finder.find_spec(top, None) for finder in sys.meta_path):
                cloudpickle.register_pickle_by_value(module)
        return super().reducer_override(value)


def pickled(value: Any) -> bytes:
    try:
        _Pickler(file := io.BytesIO()).dump(value)
    except Exception as error:
        raise InputError(
            f"your classes and rules must go to other processes, but hold what cannot ({error}); "
            "open files and connections in __init__, and not outside the class"
        ) from None
    return file.getvalue()
