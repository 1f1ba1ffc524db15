"""Environments and their spaces. Nothing here imports Paddle.

The names in `__all__`, and `atari_wrappers`, are those that programs written for PARL import.
"""

from importlib import import_module
from types import ModuleType

from parl_dqn.env.compat_wrappers import CompatWrapper, is_gym_version_ge

__all__ = ["CompatWrapper", "is_gym_version_ge"]


def __getattr__(name: str) -> ModuleType:
    if name != "atari_wrappers":  # on first use, since it needs ale-py
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
