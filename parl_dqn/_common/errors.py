"""The error for bad input, and the checks that raise it."""

import difflib
import math
import os
from collections.abc import Iterable
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any

from parl_dqn._common.secrets import without_secrets


class InputError(ValueError):
    """A setting, file, environment or argument that cannot be used. The message names the cause."""

    in_mid_run = False  # then the run failed, and the call was not wrong

    def __str__(self) -> str:
        """One line, whatever a file or a library has put into it."""
        return " ".join(map(str.strip, without_secrets(super().__str__()).splitlines()))


class ActorsFailed(RuntimeError):
    """Replacing an actor did not help. The message has its error; the learner is unharmed."""


class Diverged(InputError):
    """The loss, a gradient or a weight is no longer finite."""


class RunFailed(RuntimeError):
    """Runs of a sweep have failed, or something in a run tried to end the whole process."""


class Terminated(SystemExit):
    """A run was saved after a signal that ends the process."""


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """`value` as an int. Floats such as 1e6 are taken when nothing is rounded away."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if value > most:
        raise InputError(f"{name} must be at most {most:,}, not {value!r}")
    return int(value)


def number_in(name: str, value: Any, low: float, high: float = math.inf) -> float:
    if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        if low == -math.inf:
            limits = "that is finite" if high == math.inf else f"of at most {high}"
        raise InputError(f"{name} must be a number {limits}, not {value!r}")
    return float(value)


def positive_number(name: str, value: Any, high: float = math.inf) -> float:
    if isinstance(value, Real) and float(value) <= 0:
        raise InputError(f"{name} must be above 0, not {value!r}")
    return number_in(name, value, 0, high)


def one_of(name: str, value: Any, choices: Iterable[str]) -> str:
    choices = list(choices)
    if value not in choices:
        raise InputError(
            f"{name} must be one of {', '.join(choices)}, not {value!r}{suggestion(value, choices)}"
        )
    return value


def suggestion(word: Any, choices: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(str(word).lower(), list(choices), n=1)
    return f"; did you mean {nearest[0]}?" if nearest else ""


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        target = f'".[{extra}]"' if os.name == "nt" else f"'.[{extra}]'"
        raise InputError(
            f"{error.name} is not installed; in the parl_dqn folder, run: pip install {target}"
        ) from None
    except (ImportError, OSError) as error:  # such as a DLL that Windows cannot load
        raise InputError(f"{module} is installed, but fails to load: {error}") from None
