"""Running a function's bytecode, for CPython 3.10 to 3.13, with every effect left to a tracer.

Nothing here touches the world, so code can be given up at its first side effect, before that has
happened. Bytecode, unlike source, is there for a notebook's cell and for `exec` too.
"""

import dis
import functools
import inspect
import operator
import sys
from collections import Counter
from collections.abc import Callable, Generator
from importlib.util import resolve_name
from types import CellType, CodeType, FunctionType
from typing import Any

from parl_dqn.compiler.graph import Invalid, Unsupported

PYTHONS = (3, 10), (3, 11), (3, 12), (3, 13)  # a later one gives some opcodes other meanings
_NULL, _UNSET = object(), object()
_VERSION = sys.version_info[:2]
_IGNORED = {
    *("NOP", "RESUME", "PRECALL", "EXTENDED_ARG", "COPY_FREE_VARS", "GEN_START"),
    *("SETUP_FINALLY", "POP_BLOCK"),  # a trace ends at any exception, so it needs no handlers
}
# Each operator's symbol, and its name in the opcodes of Python 3.10.
_OPERATORS = {
    operator.add: ("+", "ADD"),
    operator.sub: ("-", "SUBTRACT"),
    operator.mul: ("*", "MULTIPLY"),
    operator.truediv: ("/", "TRUE_DIVIDE"),
    operator.floordiv: ("//", "FLOOR_DIVIDE"),
    operator.mod: ("%", "MODULO"),
    operator.pow: ("**", "POWER"),
    operator.matmul: ("@", "MATRIX_MULTIPLY"),
    operator.and_: ("&", "AND"),
    operator.or_: ("|", "OR"),
}
_BINARY = {name: function for function, names in _OPERATORS.items() for name in names}
_COMPARISONS = dict(
    zip(dis.cmp_op, operator.attrgetter("lt", "le", "eq", "ne", "gt", "ge")(operator))
)
_UNARY = {"NEGATIVE": operator.neg, "POSITIVE": operator.pos, "INVERT": operator.invert}
_FUNCTION_PARTS = {8: "closure", 4: "annotations", 2: "kwdefaults", 1: "defaults"}


@functools.lru_cache(maxsize=1024)
def _decoded(code: CodeType) -> tuple[list[Any], dict[int, int], list[int]]:
    """Its instructions, the index of each offset, and their lines."""
    instructions = list(dis.get_instructions(code))
    starts, lines = dict(dis.findlinestarts(code)), [code.co_firstlineno]
    for instruction in instructions:
        lines.append(starts.get(instruction.offset) or lines[-1])
    return instructions, {each.offset: i for i, each in enumerate(instructions)}, lines[1:]


class Frame:
    """One call. A method named as an opcode runs it, and returns the offset to jump to, if any."""

    def __init__(self, tracer: Any, function: FunctionType, args: Any, kwargs: Any) -> None:
        self.t, self.function = tracer, function
        self.code: CodeType = tracer.attribute(function, "__code__")
        self.line = self.code.co_firstlineno
        self.package: str = function.__globals__.get("__name__", "").partition(".")[0]
        self.stack: list[Any] = []
        self.keywords: tuple[str, ...] = ()
        self.slots = self._bound(list(args), dict(kwargs))
        self.slots.update(zip(self.code.co_freevars, function.__closure__ or ()))
        self.first_argument = args[0] if args else None
        for name in self.code.co_cellvars if _VERSION < (3, 11) else ():
            self._make_cell(name)

    @property
    def is_paddles(self) -> bool:
        return self.package in ("paddle", "decorator")

    @property
    def has_a_try(self) -> bool:
        count = Counter(instruction.opname for instruction in _decoded(self.code)[0])
        return count["SETUP_FINALLY"] > 0 or count["PUSH_EXC_INFO"] > count["WITH_EXCEPT_START"]

    def run(self) -> Generator[Any, None, Any]:
        """Yields what the code yields, and returns what it returns."""
        instructions, index_of, lines = _decoded(self.code)
        index = 0
        self.t.frames.append(self)
        while True:
            instruction, self.line = instructions[index], lines[index]
            name, index = instruction.opname, index + 1
            self.t.count_instruction()
            if name in ("RETURN_VALUE", "RETURN_CONST"):
                self.t.frames.pop()
                return instruction.argval if name == "RETURN_CONST" else self.stack.pop()
            if name == "YIELD_VALUE":
                self.t.frames.pop()
                yield self.stack.pop()
                self.t.frames.append(self)
                self.stack.append(None)
            elif name not in _IGNORED:
                target = getattr(self, name, self._other)(instruction)
                index = index if target is None else index_of[target]

    def _bound(self, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        code, t = self.code, self.t
        count, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
        slots, extra_names = dict(zip(code.co_varnames[:count], args)), code.co_varnames[named:]
        for at, name in enumerate(code.co_varnames[:named]):
            if name in slots:
                continue
            if name in kwargs and at >= code.co_posonlyargcount:
                slots[name] = kwargs.pop(name)
            elif at < count:
                slots[name] = t.subscript(t.attribute(self.function, "__defaults__"), at - count)
            else:
                slots[name] = t.subscript(t.attribute(self.function, "__kwdefaults__"), name)
        takes_more = bool(code.co_flags & inspect.CO_VARARGS)
        if takes_more:
            slots[extra_names[0]] = tuple(args[count:])
        if code.co_flags & inspect.CO_VARKEYWORDS:
            slots[extra_names[takes_more]], kwargs = t.made(kwargs), {}
        if kwargs or (len(args) > count and not takes_more):
            raise Invalid(f"{code.co_name} is given arguments that it does not take")
        return slots

    def _pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _push(self, *values: Any) -> None:
        self.stack += values

    def _apply(self, function: Callable[..., Any], count: int = 1) -> None:
        self.stack.append(function(*self._pop(count)))

    def _other(self, i: Any) -> int | None:
        kind, _, rest = i.opname.partition("_")
        if kind in ("BINARY", "INPLACE") and rest in _BINARY:
            self._push(self.t.operate(_BINARY[rest], *self._pop(2), in_place=kind == "INPLACE"))
        elif kind == "UNARY" and rest in _UNARY:
            self._push(self.t.operate(_UNARY[rest], self.stack.pop()))
        elif "JUMP" in i.opname and "EXC" not in i.opname:
            return self._jump(i)
        elif kind == "ROT" and rest in ("TWO", "THREE", "FOUR"):
            *below, top = self._pop(2 + ("TWO", "THREE", "FOUR").index(rest))
            self._push(top, *below)
        elif kind in ("RAISE", "RERAISE") or i.opname == "LOAD_ASSERTION_ERROR":
            raise Invalid("it raises an error")
        elif kind in ("STORE", "DELETE"):
            raise Unsupported(f"it changes {i.argval if isinstance(i.argval, str) else 'an item'}")
        else:
            raise Unsupported(f"Python's {i.opname} cannot be traced")
        return None

    def _jump(self, i: Any) -> int | None:
        if "_IF_" not in i.opname:
            return i.argval
        value, test = self.stack.pop(), i.opname.partition("_IF_")[2]
        if test.endswith("NONE"):
            taken = (value is None) == (test == "NONE")
        else:
            taken = self.t.truth(value) == test.startswith("TRUE")
        if taken and test.endswith("OR_POP"):
            self._push(value)
        return i.argval if taken else None

    # The stack and the variables.

    def POP_TOP(self, i: Any) -> None:
        self.stack.pop()

    def COPY(self, i: Any) -> None:
        self._push(self.stack[-(i.arg or 1)])

    DUP_TOP = COPY

    def DUP_TOP_TWO(self, i: Any) -> None:
        self._push(*self.stack[-2:])

    def SWAP(self, i: Any) -> None:
        self.stack[-1], self.stack[-i.arg] = self.stack[-i.arg], self.stack[-1]

    def PUSH_NULL(self, i: Any) -> None:
        self._push(_NULL)

    RETURN_GENERATOR = PUSH_NULL

    def LOAD_CONST(self, i: Any) -> None:
        self._push(i.argval)

    def LOAD_FAST(self, i: Any) -> None:
        for name in i.argval if isinstance(i.argval, tuple) else [i.argval]:
            self._load(name)

    LOAD_FAST_CHECK = LOAD_FAST_LOAD_FAST = LOAD_CLOSURE = LOAD_FAST

    def _load(self, name: str) -> None:
        if self.slots.get(name, _UNSET) is _UNSET:
            raise Invalid(f"{name} has no value")
        self._push(self.slots[name])

    def LOAD_FAST_AND_CLEAR(self, i: Any) -> None:
        self._push(self.slots.pop(i.argval, _UNSET))

    def STORE_FAST(self, i: Any) -> None:
        for name in i.argval if isinstance(i.argval, tuple) else [i.argval]:
            self.slots[name] = self.stack.pop()

    STORE_FAST_STORE_FAST = STORE_FAST

    def STORE_FAST_LOAD_FAST(self, i: Any) -> None:
        self.slots[i.argval[0]] = self.stack.pop()
        self._load(i.argval[1])

    def DELETE_FAST(self, i: Any) -> None:
        del self.slots[i.argval]

    def MAKE_CELL(self, i: Any) -> None:
        self._make_cell(i.argval)

    def _make_cell(self, name: str) -> None:
        self.slots[name] = self.t.made(CellType(*[self.slots[name]] if name in self.slots else []))

    def LOAD_DEREF(self, i: Any) -> None:
        self._push(self.t.attribute(self.slots[i.argval], "cell_contents"))

    def STORE_DEREF(self, i: Any) -> None:
        self.t.require_made(self.slots[i.argval], i.argval).cell_contents = self.stack.pop()

    def LOAD_GLOBAL(self, i: Any) -> None:
        self._push(self.t.global_value(self.function, i.argval))
        if _VERSION >= (3, 11) and i.arg & 1:
            self.stack.insert(len(self.stack) - (_VERSION < (3, 13)), _NULL)

    def STORE_GLOBAL(self, i: Any) -> None:
        self.t.store_entry(self.function.__globals__, i.argval, self.stack.pop())

    def IMPORT_NAME(self, i: Any) -> None:
        level, names = self._pop(2)
        name = resolve_name("." * level + i.argval, self.function.__globals__.get("__package__"))
        if name not in sys.modules:
            raise Unsupported(f"it imports {name}")
        self._push(sys.modules[name if names else name.partition(".")[0]])

    def IMPORT_FROM(self, i: Any) -> None:
        self._push(self.t.attribute(self.stack[-1], i.argval))

    # Attributes, items and operators.

    def LOAD_ATTR(self, i: Any) -> None:
        self._push(self.t.attribute(self.stack.pop(), i.argval))
        if i.opname == "LOAD_METHOD" or (_VERSION >= (3, 12) and i.arg & 1):
            self._push(_NULL)

    LOAD_METHOD = LOAD_ATTR

    def LOAD_SUPER_ATTR(self, i: Any) -> None:
        function, *args = self._pop(3)
        self._push(self.t.attribute(self.t.call(function, args), i.argval), *[_NULL] * (i.arg & 1))

    def STORE_ATTR(self, i: Any) -> None:
        self.t.set_attribute(self.stack.pop(), i.argval, self.stack.pop())

    def BINARY_SUBSCR(self, i: Any) -> None:
        self._apply(self.t.subscript, 2)

    def BINARY_SLICE(self, i: Any) -> None:
        self._apply(lambda owner, *ends: self.t.subscript(owner, self._slice(*ends)), 3)

    def BUILD_SLICE(self, i: Any) -> None:
        self._apply(self._slice, i.arg)

    def _slice(self, *parts: Any) -> slice:
        return slice(*self.t.pinned(parts))

    def STORE_SUBSCR(self, i: Any) -> None:
        value, owner, key = self._pop(3)
        self.t.call(self.t.attribute(owner, "__setitem__"), [key, value])

    def STORE_SLICE(self, i: Any) -> None:
        self._apply(self._slice, 2)
        self.STORE_SUBSCR(i)

    def BINARY_OP(self, i: Any) -> None:
        if (symbol := i.argrepr.removesuffix("=")) not in _BINARY:
            raise Unsupported(f"{symbol} cannot be traced")
        self._push(self.t.operate(_BINARY[symbol], *self._pop(2), in_place=symbol != i.argrepr))

    def COMPARE_OP(self, i: Any) -> None:
        self._push(self.t.operate(_COMPARISONS[i.argval], *self._pop(2)))

    def IS_OP(self, i: Any) -> None:
        self._push(self.t.same(*self._pop(2)) != bool(i.arg))

    def CONTAINS_OP(self, i: Any) -> None:
        self._push(self.t.truth(self.t.contains(*self._pop(2)[::-1])) != bool(i.arg))

    def TO_BOOL(self, i: Any) -> None:
        self._apply(self.t.truth)

    def UNARY_NOT(self, i: Any) -> None:
        self._push(not self.t.truth(self.stack.pop()))

    # Containers and text.

    def BUILD_TUPLE(self, i: Any) -> None:
        self._push(tuple(self._pop(i.arg)))

    def BUILD_LIST(self, i: Any) -> None:
        self._push(self.t.made(self._pop(i.arg)))

    def BUILD_SET(self, i: Any) -> None:
        self._push(self.t.made(set(self.t.pinned(self._pop(i.arg)))))

    def SET_UPDATE(self, i: Any) -> None:
        values = self.t.pinned([*self.t.iterate(self.stack.pop())])
        self.stack[-i.arg].update(values)

    def BUILD_MAP(self, i: Any) -> None:
        flat = self._pop(2 * i.arg)
        self._push(self.t.made(dict(zip(self.t.pinned(flat[::2]), flat[1::2]))))

    def BUILD_CONST_KEY_MAP(self, i: Any) -> None:
        *values, keys = self._pop(i.arg + 1)
        self._push(self.t.made(dict(zip(keys, values))))

    def LIST_APPEND(self, i: Any) -> None:
        value = self.stack.pop()
        self.stack[-i.arg].append(value)

    def LIST_EXTEND(self, i: Any) -> None:
        values = list(self.t.iterate(self.stack.pop()))
        self.stack[-i.arg].extend(values)

    def MAP_ADD(self, i: Any) -> None:
        key, value = self._pop(2)
        self.stack[-i.arg][self.t.pinned(key)] = value

    def DICT_UPDATE(self, i: Any) -> None:
        entries = self.t.entries(self.stack.pop())
        self.stack[-i.arg].update(entries)

    DICT_MERGE = DICT_UPDATE

    def LIST_TO_TUPLE(self, i: Any) -> None:
        self._apply(tuple)

    def CALL_INTRINSIC_1(self, i: Any) -> None:
        if i.argrepr != "INTRINSIC_LIST_TO_TUPLE":
            raise Unsupported(f"Python's {i.argrepr} cannot be traced")
        self._apply(tuple)

    def UNPACK_SEQUENCE(self, i: Any) -> None:
        values = list(self.t.iterate(self.stack.pop()))
        if len(values) != i.arg:
            raise Invalid(f"{len(values)} values are unpacked into {i.arg}")
        self._push(*values[::-1])

    def UNPACK_EX(self, i: Any) -> None:
        values = list(self.t.iterate(self.stack.pop()))
        start, stop = i.arg & 0xFF, len(values) - (i.arg >> 8)
        if start > stop:
            raise Invalid("there are too few values to unpack")
        self._push(*[*values[:start], self.t.made(values[start:stop]), *values[stop:]][::-1])

    def FORMAT_VALUE(self, i: Any) -> None:
        if i.arg and i.arg & 3:
            raise Unsupported("it formats a value with !r, !s or !a")
        with_spec = i.opname == "FORMAT_WITH_SPEC" or bool(i.arg)
        self._push(format(*self.t.pinned(self._pop(1 + with_spec))))

    FORMAT_SIMPLE = FORMAT_WITH_SPEC = FORMAT_VALUE

    def BUILD_STRING(self, i: Any) -> None:
        self._push("".join(self._pop(i.arg)))

    # Loops, calls and `with`.

    def GET_ITER(self, i: Any) -> None:
        self._apply(self.t.iterate)

    def FOR_ITER(self, i: Any) -> int | None:
        self._push(value := next(self.stack[-1], _UNSET))
        if value is not _UNSET:
            return None
        if _VERSION < (3, 12):
            self._pop(2)
        return i.argval

    def END_FOR(self, i: Any) -> None:
        self._pop(2 if _VERSION == (3, 12) else 1)

    def KW_NAMES(self, i: Any) -> None:
        self.keywords = self.code.co_consts[i.arg]

    def CALL(self, i: Any) -> None:
        """Below the arguments lies the function, with either nothing or a first argument."""
        names, self.keywords = self.stack.pop() if i.opname.endswith("_KW") else self.keywords, ()
        taken = self._pop(i.arg + (1 if i.opname.startswith("CALL_FUNCTION") else 2))
        function, *args = (value for value in taken if value is not _NULL)
        split = len(args) - len(names)
        self._push(self.t.call(function, args[:split], dict(zip(names, args[split:]))))

    CALL_KW = CALL_METHOD = CALL_FUNCTION = CALL_FUNCTION_KW = CALL

    def CALL_FUNCTION_EX(self, i: Any) -> None:
        kwargs = self.t.entries(self.stack.pop()) if i.arg & 1 else {}
        args = list(self.t.iterate(self.stack.pop()))
        (function,) = (v for v in self._pop(1 + (_VERSION >= (3, 11))) if v is not _NULL)
        self._push(self.t.call(function, args, kwargs))

    def MAKE_FUNCTION(self, i: Any) -> None:
        code = self._pop(2 if _VERSION < (3, 11) else 1)[0]
        parts = {
            name: self.stack.pop() for bit, name in _FUNCTION_PARTS.items() if bit & (i.arg or 0)
        }
        self._push(self._function(code, **parts))

    def SET_FUNCTION_ATTRIBUTE(self, i: Any) -> None:
        value, old = self._pop(2)
        parts = {name: getattr(old, f"__{name}__") for name in _FUNCTION_PARTS.values()}
        self._push(self._function(old.__code__, **{**parts, _FUNCTION_PARTS[i.arg]: value}))

    def _function(self, code: CodeType, **parts: Any) -> FunctionType:
        closure = parts.get("closure") or tuple(CellType() for _ in code.co_freevars)
        made = FunctionType(code, self.function.__globals__, None, parts.get("defaults"), closure)
        made.__kwdefaults__ = parts.get("kwdefaults")
        return self.t.made(made)

    def BEFORE_WITH(self, i: Any) -> None:
        self._push(self.t.enter(self.stack.pop()), None)

    SETUP_WITH = BEFORE_WITH
