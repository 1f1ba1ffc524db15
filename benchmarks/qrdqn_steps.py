"""QR-DQN's CartPole steps a second: MLP 128-128, batch 64, an update every 4 steps, kappa 1.

Both have 200 quantiles, as the paper and sb3-contrib do. Timing starts after the warm-up, with
epsilon at its final 0.05.
"""

from collections.abc import Iterator
from functools import partial

from cartpole_steps import drive, drive_peer
from harness import compare

QUANTILES = 200


def ours(steps: int) -> Iterator[float]:
    import paddle

    from parl_dqn import MLP, QRDQN

    paddle.seed(0)
    return drive(QRDQN(MLP(4, 2, atoms=QUANTILES), kappa=1, max_grad_norm=10), steps)


def sb3_contrib(steps: int, threads: int) -> Iterator[float]:
    from sb3_contrib import QRDQN

    return drive_peer(QRDQN, steps, threads, n_quantiles=QUANTILES)


if __name__ == "__main__":
    contestants = {
        "peer: sb3-contrib, 1 thread": partial(sb3_contrib, 20, 1),
        "peer: sb3-contrib, 2 threads": partial(sb3_contrib, 20, 2),
        "fused": partial(ours, 800),
    }
    compare(contestants, "steps/s", more_is_better=True, rounds=15)
