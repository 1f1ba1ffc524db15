"""Calling `reset` and `step`, and saying what to change where they are not Gymnasium's."""

import re
from collections.abc import Mapping
from traceback import walk_tb
from typing import Any

from parl_dqn._common.errors import InputError

_RULES = {
    "reset": "must be reset(self, *, seed=None, options=None), and return (obs, info)",
    "step": "must return (obs, reward, terminated, truncated, info)",
}
_SIGNS = re.compile(
    r"unpack|NoneType|unexpected keyword|positional argument|`info`|`env\.|[Ee]xpected"
)
_CALLERS = __name__, "parl_dqn.sources", "gymnasium.wrappers", "gymnasium.core", "gymnasium.utils"


def reset(env: Any, seed: int | None, options: Any = None) -> tuple[Any, Any]:
    try:
        obs, info = env.reset(seed=seed, **({} if options is None else {"options": options}))
        if not isinstance(info, Mapping | None):  # an observation of two numbers unpacks too
            raise TypeError(f"its `info` is a {type(info).__name__}")
    except (TypeError, ValueError, AssertionError) as error:
        _explain(env, "reset", error)
        raise
    return obs, info or {}


def step(env: Any, action: Any) -> tuple[Any, Any, Any, Any, Any]:
    try:
        obs, reward, terminated, truncated, info = env.step(action)
    except (TypeError, ValueError, AssertionError) as error:
        _explain(env, "step", error)
        raise
    return obs, reward, terminated, truncated, info or {}


def _explain(env: Any, method: str, error: Exception) -> None:
    """An error in the environment's own code keeps its traceback."""
    *_, (frame, _) = walk_tb(error.__traceback__)
    if frame.f_globals.get("__name__", "").startswith(_CALLERS) and _SIGNS.search(str(error)):
        name = f"{type(env.unwrapped).__name__}.{method}"
        raise InputError(f"{name} {_RULES[method]}, where info is a dict ({error})") from error
