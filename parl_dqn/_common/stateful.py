"""Telling a recurrent model by its `forward`, without Paddle."""

import inspect
from typing import Any

_NAMES = "state", "states", "hidden", "hidden_state", "rnn_state", "h", "hx"


def takes_state(model: Any) -> bool:
    """For a model or its class. By itself, a `state_size` often counts the observations."""
    parameters = [*inspect.signature(model.forward).parameters.values()][isinstance(model, type) :]
    if len(parameters) < 2 or parameters[1].name not in _NAMES:
        return False
    required = parameters[1].default is inspect.Parameter.empty
    return required or bool(getattr(model, "state_size", None))
