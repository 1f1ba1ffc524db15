"""Giving each of a user's arguments the type that its parameter declares."""

import inspect
import re
from collections.abc import Mapping
from datetime import date, datetime
from inspect import Parameter
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from parl_dqn._common.errors import InputError

_KINDS = {k.__name__.lower(): k for k in (str, bool, int, float, tuple, list, datetime, date, Path)}
# By its text, since under `from __future__ import annotations` that is all there is.
_ANNOTATION = re.compile(r"(?:\w+\.)*(?:Optional\[)?(?:\w+\.)*(\w+)(\[.*?\])?\]?(?: \| None)?")
_NUMBER = re.compile(r"\s*[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")


class Spelled:
    """A number that keeps the way it was typed, such as 1.10, in case text was meant."""

    text: str


class SpelledInt(Spelled, int):
    pass


class SpelledFloat(Spelled, float):
    pass


def spelled(number: float, text: str) -> Any:
    if str(number) == text:
        return number
    marked: Spelled = SpelledInt(number) if isinstance(number, int) else SpelledFloat(number)
    marked.text = text
    return marked


def unspelled(value: Any) -> Any:
    """With plain numbers. A container that has no others stays the same object."""
    if isinstance(value, Spelled):
        return int(value) if isinstance(value, int) else float(value)  # type: ignore[arg-type]
    if type(value) not in (list, tuple, dict):
        return value
    items = [*value.items()] if type(value) is dict else value
    plain = [*map(unspelled, items)]
    return value if all(a is b for a, b in zip(plain, items)) else type(value)(plain)


def parameters_of(target: Any) -> dict[str, Parameter]:
    """A function's or a constructor's; and a base's too, as long as **kwargs are passed on."""
    functions = [target] if callable(target) else []
    if isinstance(target, type):
        inits = (vars(base).get("__init__") for base in target.__mro__)
        functions = [*filter(inspect.isfunction, inits)]
    found: dict[str, Parameter] = {}
    for function in functions:
        parameters = inspect.signature(function).parameters.values()
        for p in parameters:
            if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL) and p.name != "self":
                found.setdefault(p.name, p)
        if all(p.kind is not p.VAR_KEYWORD for p in parameters):
            break
    return found


def as_declared(target: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """For a call of `target`."""
    parameters = parameters_of(target) if arguments else {}
    return {
        name: like(p.default, name, value, p.annotation)
        if (p := parameters.get(name))
        else unspelled(value)
        for name, value in arguments.items()
    }


def like(default: Any, name: str, value: Any, annotation: Any = Parameter.empty) -> Any:
    """An annotation is binding. A default is only a hint, which "auto" need not follow."""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    match = _ANNOTATION.fullmatch(text)
    declared = match and _KINDS.get(match[1].lower())
    try:
        if match and declared:
            return _converted(value, declared, _KINDS.get(re.sub(r"\W", "", match[2] or "")))
        if annotation is Parameter.empty:
            return _converted(value, _hinted_by(default))
    except ValueError:
        if declared:
            advice = "; put it in quotes" * (declared is str)
            raise InputError(f"{name} is declared as {text}, not {value!r:.80}{advice}") from None
    return unspelled(value)


def _hinted_by(default: Any) -> type | None:
    if isinstance(default, str):  # level="random" may well take a number too; code="600519" not
        return str if _NUMBER.fullmatch(default) else None
    if isinstance(default, list | tuple) and not default:
        return None
    return next((kind for kind in _KINDS.values() if isinstance(default, kind)), None)


def _converted(value: Any, kind: type | None, item_kind: type | None = None) -> Any:
    if kind is str and type(value) in (bool, list, dict):  # how it was typed is no longer known
        raise ValueError
    if kind is str and type(value) in (int, float, SpelledInt, SpelledFloat):
        return getattr(value, "text", str(value))
    if kind is int and isinstance(value, SpelledFloat) and "e" in value.text.lower():
        return int(value) if value.is_integer() else float(value)
    if kind in (int, float) and type(value) is str:
        return int(value) if re.fullmatch(r"\s*[-+]?[\d_]+\s*", value) else float(value)
    if kind in (bool, datetime, date, Path) and type(value) is str:
        return TypeAdapter(kind).validate_python(value)
    if kind in (tuple, list) and type(value) is str:  # (2, 2) or 2,2
        words = re.findall(r"[^\s,()]+", value)
        if words and all(map(_NUMBER.fullmatch, words)) and value.count("(") <= 1:
            return kind(_converted(word, item_kind or int) for word in words)
    if kind in (tuple, list) and type(value) is list and (kind is tuple or item_kind is str):
        return kind(_converted(item, item_kind) for item in value)
    return unspelled(value)
