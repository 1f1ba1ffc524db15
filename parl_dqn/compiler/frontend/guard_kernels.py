"""Checking a trace's reads through Python's C API, in a tenth of the time that Python takes."""

from typing import Any

import numpy as np
from numba import types

from parl_dqn._common.jit import kernel
from parl_dqn.compiler.cpu.machine_kernels import BYTE, INT, pointer, primitive

ATTRIBUTE, ENTRY, ITEM, LENGTH, IN_CLASS, TYPE, CODE, NUMBER, RESULT, PLAIN = range(10)
_EQUAL = 2  # Py_EQ

_object = types.voidptr
_attribute = types.ExternalFunction("PyObject_GetAttr", _object(_object, _object))
_plain = types.ExternalFunction("PyObject_GenericGetAttr", _object(_object, _object))
_item = types.ExternalFunction("PyObject_GetItem", _object(_object, _object))
# These three give borrowed references, and make no error for what is absent.
_entry = types.ExternalFunction("PyDict_GetItemWithError", _object(_object, _object))
_in_class = types.ExternalFunction("_PyType_Lookup", _object(_object, _object))
_code = types.ExternalFunction("PyFunction_GetCode", _object(_object))
_type = types.ExternalFunction("PyObject_Type", _object(_object))
_length = types.ExternalFunction("PyObject_Size", types.intp(_object))
_call = types.ExternalFunction("PyObject_CallNoArgs", _object(_object))
_as_int = types.ExternalFunction("PyLong_AsLongLong", types.int64(_object))
_compare = types.ExternalFunction(
    "PyObject_RichCompareBool", types.intc(_object, _object, types.intc)
)
_release = types.ExternalFunction("Py_DecRef", types.void(_object))
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())


@primitive(_object, types.int64)
def as_pointer(builder: Any, address: Any) -> Any:
    return pointer(builder, address, BYTE)


@primitive(types.int64, _object)
def as_number(builder: Any, address: Any) -> Any:
    return builder.ptrtoint(address, INT)


@kernel(nogil=False)
def reads_hold(table: np.ndarray) -> bool:
    """A row is a kind, the ids of an owner and a key, and the value's id (0 if absent) or a length.

    NUMBER and RESULT call the owner, which must give that number, or what equals the key.
    The caller keeps all those objects alive.
    """
    for row in range(len(table)):
        kind, owner, key = table[row, 0], as_pointer(table[row, 1]), as_pointer(table[row, 2])
        if kind == ENTRY:
            found = as_number(_entry(owner, key))
        elif kind == IN_CLASS:
            found = as_number(_in_class(owner, key))
        elif kind == CODE:
            found = as_number(_code(owner))
        elif kind == TYPE:
            value = _type(owner)
            found = as_number(value)
            _release(value)
        elif kind in (NUMBER, RESULT):
            value, found = _call(owner), -1
            if as_number(value):
                found = _as_int(value) if kind == NUMBER else _compare(value, key, _EQUAL)
            _release(value)
        elif kind == LENGTH:
            found = _length(owner)
        else:
            if kind == PLAIN:
                value = _plain(owner, key)
            else:
                value = _attribute(owner, key) if kind == ATTRIBUTE else _item(owner, key)
            found = as_number(value)
            _release(value)
            if not found:
                _clear_error()
        if found != table[row, 3]:
            _clear_error()
            return False
    return True
