"""The process-wide random streams, which dropout, hooks and some environments draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import paddle

from parl_dqn._paddle.private import cpu_generator


def _paddle_state() -> tuple[Any, ...]:
    """The device, the seed, an offset and, from some builds, how far the stream has got."""
    state = cpu_generator().get_state()
    return state.__getstate__() if hasattr(state, "__setstate__") else (-1, state.current_seed(), 0)


SAVES_ONLY_A_SEED = len(_paddle_state()) < 4  # Paddle 2.6, and every build for Windows or macOS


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
    return {
        "python": [version, np.array(words), spare],
        "numpy": list(np.random.get_state()),
        "paddle": [np.array(part) if type(part) is list else part for part in _paddle_state()],
    }


def load_globals_state(state: dict[str, Any]) -> None:
    version, words, spare = state["python"]
    random.setstate((version, tuple(words.tolist()), spare))
    np.random.set_state(tuple(state["numpy"]))
    generator = cpu_generator()
    if SAVES_ONLY_A_SEED or len(state["paddle"]) < 4:
        generator.manual_seed(state["paddle"][1])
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
