"""The process-wide random streams, which dropout, hooks and some environments draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import paddle

from parl_dqn.core.paddle_private import cpu_generator

# Paddle 2.6 can hand over its stream's seed, but not how far the stream has got since.
SAVES_ONLY_A_SEED = paddle.__version__.startswith("2.")


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    paddle.seed(seed)


def reseed_paddle(times: int) -> None:
    """Until the next draw, the seed is then all there is to save."""
    seed = cpu_generator().initial_seed()
    for _ in range(times):  # a full-period step; seeds drawn from the stream would run in a circle
        seed = (seed * 1_664_525 + 1_013_904_223) % 2**32
    cpu_generator().manual_seed(seed)


def globals_state() -> dict[str, Any]:
    version, words, spare = random.getstate()
    generator = cpu_generator().get_state().__getstate__()
    return {
        "python": [version, np.array(words), spare],
        "numpy": list(np.random.get_state()),
        "paddle": [np.array(part) if type(part) is list else part for part in generator],
    }


def load_globals_state(state: dict[str, Any]) -> None:
    version, words, spare = state["python"]
    random.setstate((version, tuple(words.tolist()), spare))
    np.random.set_state(tuple(state["numpy"]))
    generator = cpu_generator()
    if len(state["paddle"]) != len(generator.get_state().__getstate__()):
        generator.manual_seed(state["paddle"][1])  # Paddle 2 and 3 have only the seed in common
        return
    kind: Any = type(generator.get_state())
    restored = kind.__new__(kind)
    restored.__setstate__(
        tuple(part.tolist() if isinstance(part, np.ndarray) else part for part in state["paddle"])
    )
    generator.set_state(restored)


@contextmanager
def globals_untouched(seed: int | None = None) -> Iterator[None]:
    """What is drawn inside, from `seed` if given, leaves no trace. Nor does `set_device`."""
    device, generator = paddle.get_device(), cpu_generator()
    saved = random.getstate(), np.random.get_state(), generator.get_state()
    # Paddle gives the states of the present device's kind: on a GPU, one for each card.
    cards = None if device == "cpu" else paddle.get_rng_state()
    try:
        if seed is not None:
            seed_globals(seed)
        yield
    finally:
        if paddle.get_device() != device:
            paddle.set_device(device)
        random.setstate(saved[0])
        np.random.set_state(saved[1])
        generator.set_state(saved[2])
        if cards is not None:
            paddle.set_rng_state(cards)
