"""The work that speed is compared on, whatever a release's defaults are."""

from typing import Any

PLAIN = {"algo": "double", "gamma": 0.99, "n_step": 3, "loss": "huber", "max_grad_norm": 10}
PLAIN |= {"lr": 5e-4, "lr_end": None, "sync_every": 100}
PLAIN |= {"layer_norm": False, "normalize_obs": False, "scale_values": False}


def plain_settings() -> dict[str, Any]:
    """Double DQN with no scaling. An earlier release lacks some of the settings."""
    from parl_dqn import Settings

    return {name: value for name, value in PLAIN.items() if name in Settings.model_fields}
