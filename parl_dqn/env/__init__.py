"""Environments and their spaces. Nothing here imports Paddle.

Programs written for PARL import the names in `__all__`, `atari_wrappers` and `wrap_deepmind`.
"""

from importlib import import_module
from typing import Any

from parl_dqn.env.compat_wrappers import CompatWrapper, is_gym_version_ge

__all__ = ["CompatWrapper", "is_gym_version_ge"]


def __getattr__(name: str) -> Any:
    if name not in ("atari_wrappers", "wrap_deepmind"):  # on first use, since they need ale-py
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.atari_wrappers")
    return module if name == "atari_wrappers" else module.wrap_deepmind
