"""Resident bytes a transition, as a replay memory is filled with real Pong frames and wraps."""

from collections.abc import Callable
from functools import partial

import psutil
from harness import compare
from pong_steps import WARMUP, ours, peer

SIZE = 10_000


def growth(play: Callable[[int], object]) -> float:
    """Pages are resident only once written, so the process grows as the memory fills."""
    play(WARMUP // 2)
    before = psutil.Process().memory_info().rss
    play(SIZE * 5 // 4)
    return (psutil.Process().memory_info().rss - before) / (SIZE - WARMUP // 2)


def our_bytes() -> float:
    agent = ours(SIZE)
    agent.warmup_steps = 10 * SIZE  # no learning, whose buffers are not the memory's
    return growth(partial(agent.fit, progress=False))


def peer_bytes(optimized: bool) -> float:
    buffer_options = {"handle_timeout_termination": not optimized}
    model = peer(SIZE, optimize_memory_usage=optimized, replay_buffer_kwargs=buffer_options)
    model.learning_starts = 10 * SIZE
    return growth(partial(model.learn, reset_num_timesteps=False))


if __name__ == "__main__":
    contestants = {
        "peer: Stable-Baselines3": partial(peer_bytes, False),
        "peer: the same, optimize_memory_usage": partial(peer_bytes, True),
        "parl_dqn": our_bytes,
    }
    compare(contestants, "bytes", more_is_better=False)
