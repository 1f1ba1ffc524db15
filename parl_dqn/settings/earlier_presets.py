"""Presets as they were before they were retuned, so that a sweep begun with them can go on.

A run needs none of this, since its folder has every setting. A sweep's command has only the flags.
"""

from typing import Any

EARLIER_PRESETS: dict[str, dict[str, Any]] = {
    "Acrobot-v1": {
        "steps": 40_000,
        "hidden": (64, 64),
        "loss": "mse",
        "lr": 3e-3,
        "lr_end": 5e-5,
        "sync_every": 50,
        "epsilon_end": 0.02,
        "epsilon_decay_steps": 2000,
        "eval_every": 8000,
    },
    "MountainCar-v0": {
        "steps": 120_000,
        "hidden": (64, 64),
        "n_step": 10,
        "loss": "mse",
        "lr": 1e-2,
        "lr_end": 1e-4,
        "sync_every": 50,
        "memory_size": 120_000,
        "learn_every": 32,
        "updates_per_learn": 8,
        "epsilon_end": 0.01,
        "epsilon_decay_steps": 1000,
        "eval_every": 10_000,
        "eval_episodes": 30,
    },
    "LunarLander-v3": {
        "steps": 250_000,
        "dueling": True,
        "lr": 1.5e-3,
        "lr_end": 5e-5,
        "sync_every": 50,
        "epsilon_end": 0.03,
        "eval_every": 25_000,
    },
}
