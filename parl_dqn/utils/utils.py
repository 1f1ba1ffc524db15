"""`check_model_method`, at the path that PARL's algorithms import it from."""

from typing import Any

from parl_dqn._common.errors import InputError


def check_model_method(model: Any, method: str, algo: str) -> None:
    """Raises unless the model defines `method`. Paddle's placeholder `forward` does not count."""
    import paddle

    found = getattr(model, method, None)
    if not callable(found) or getattr(found, "__func__", None) is paddle.nn.Layer.forward:
        raise InputError(f"{algo} needs {type(model).__name__} to define {method}")
