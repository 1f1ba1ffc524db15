"""QR-DQN's CartPole steps a second: MLP 128-128, batch 64, an update every 4 steps, kappa 1.

Both have 200 quantiles, as the paper and sb3-contrib do. Timing starts after the warm-up, with
epsilon at its final 0.05.
"""

from functools import partial

import gymnasium
from cartpole_steps import SETTLE, WARMUP, drive
from harness import compare, seconds

QUANTILES = 200


def ours(steps: int) -> float:
    import paddle

    from parl_dqn import MLP, QRDQN

    paddle.seed(0)
    return drive(QRDQN(MLP(4, 2, atoms=QUANTILES), kappa=1, max_grad_norm=10), steps)


def sb3_contrib(steps: int, threads: int) -> float:
    import torch
    from sb3_contrib import QRDQN

    torch.set_num_threads(threads)
    model = QRDQN(
        "MlpPolicy",
        gymnasium.make("CartPole-v1"),
        learning_rate=1e-3,
        buffer_size=100_000,
        learning_starts=WARMUP,
        batch_size=64,
        train_freq=4,
        target_update_interval=800,
        exploration_initial_eps=0.05,
        exploration_final_eps=0.05,
        max_grad_norm=10,
        policy_kwargs={"net_arch": [128, 128], "n_quantiles": QUANTILES},
        seed=0,
    )
    model.learn(WARMUP + SETTLE)
    return steps / seconds(lambda: model.learn(steps, reset_num_timesteps=False))


if __name__ == "__main__":
    contestants = {
        "peer: sb3-contrib, 1 thread": partial(sb3_contrib, 200, 1),
        "peer: sb3-contrib, 2 threads": partial(sb3_contrib, 200, 2),
        "fused": partial(ours, 8000),
    }
    compare(contestants, "steps/s", more_is_better=True)
