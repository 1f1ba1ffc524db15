"""Refusing a memory that could never be filled."""

from parl_dqn._common.machine import require_ram


def require_fits(max_size: int, needed: int, known_in_full: bool) -> None:
    require_ram(
        f"a replay memory of {max_size:,} transitions", needed, "memory_size", known_in_full
    )
