"""4 appends, a prioritized batch of 64 and its update, on a full memory of CartPole rows."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle

import numpy as np
from harness import compare, seconds_each

from parl_dqn import Proportional, ReplayMemory

rng = np.random.default_rng(0)
OBS = rng.normal(size=4).astype(np.float32)
ERRORS = rng.random((256, 64))


def full_memory(size: int) -> ReplayMemory:
    memory = ReplayMemory(size, 4, sampler=Proportional(), seed=0)
    for _ in range(size):
        memory.append(OBS, 1, 1.0, OBS, False)
    for start in range(0, size, 100_000):
        ids = np.arange(start, min(size, start + 100_000))
        memory.update_priorities(ids, rng.random(len(ids)))
    return memory


def microseconds_a_round(memory: ReplayMemory) -> Iterator[float]:
    errors = cycle(ERRORS)

    def one_round() -> None:
        for _ in range(4):
            memory.append(OBS, 1, 1.0, OBS, False)
        memory.update_priorities(memory.sample(64).ids, next(errors))

    return (1e6 * s for s in seconds_each(one_round, 2000))


def peer(size: int) -> Iterator[float]:
    from cpprb import PrioritizedReplayBuffer

    fields = {"obs": {"shape": 4}, "next_obs": {"shape": 4}, "act": {}, "rew": {}, "done": {}}
    buffer = PrioritizedReplayBuffer(size, fields, alpha=0.6)
    rows, ones = np.tile(OBS, (size, 1)), np.ones(size)
    buffer.add(
        obs=rows, next_obs=rows, act=ones, rew=ones, done=0 * ones, priorities=rng.random(size)
    )
    errors = cycle(ERRORS)

    def one_round() -> None:
        for _ in range(4):
            buffer.add(obs=OBS, next_obs=OBS, act=1, rew=1.0, done=False)
        buffer.update_priorities(buffer.sample(64, beta=0.4)["indexes"], next(errors))

    return (1e6 * s for s in seconds_each(one_round, 500))


if __name__ == "__main__":
    contestants = {
        "peer: cpprb": partial(peer, 2**20),
        "parl_dqn": lambda: microseconds_a_round(full_memory(2**20)),
    }
    compare(contestants, "us", more_is_better=False, rounds=25)
