"""The base class of networks."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import paddle
from paddle import nn

from parl_dqn._common.arrays import as_numbers, one_number, require_finite
from parl_dqn._common.errors import InputError, number_in, positive_number
from parl_dqn._paddle.private import layers_of
from parl_dqn.core.dicts import Shapes, taking_flat

NOT_A_WEIGHT = "parl_dqn."  # begins the names of what an agent saves beside its weights
BATCH_NORMS = nn.BatchNorm, nn.BatchNorm1D, nn.BatchNorm2D, nn.BatchNorm3D, nn.SyncBatchNorm


class Model(paddle.nn.Layer):
    """A forward network. Subclasses define `forward(obs)`, from [B, ...] to [B, actions].

    It is a `paddle.nn.Layer`, and is built as one. A class with `takes_dict = True` is built as
    `Class(shapes, act_dim)`, and its `forward` gets a dict with a tensor for each part of a Dict.
    """

    takes_dict = False
    obs_parts: Shapes | None = None  # with `takes_dict`, an agent sets it

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.takes_dict:
            cls.forward = taking_flat(cls.forward)  # type: ignore[method-assign]

    def sync_weights_to(self, target_model: paddle.nn.Layer, decay: float = 0.0) -> None:
        """Sets target = decay * target + (1 - decay) * self, batch-norm statistics included.

        Args:
            target_model: A model with the same layers.
            decay: The share of its own weights that the target keeps; 0 makes a plain copy.
        """
        sync_weights(self, target_model, decay)

    def get_weights(self) -> dict[str, np.ndarray]:
        """A copy of every parameter and buffer, by name."""
        return get_weights(self)

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Loads weights. If any name or shape differs, nothing is changed.

        Args:
            weights: What `get_weights` gave.
        """
        set_weights(self, weights)

    def set_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        _set_optional(_optional_weights(self, state_dict))
        return super().set_state_dict(state_dict, *args, **kwargs)

    set_dict = load_dict = set_state_dict


# As functions, these also serve plain Paddle layers and PARL's own models.


def get_weights(layer: paddle.nn.Layer) -> dict[str, np.ndarray]:
    return {name: np.array(tensor.numpy()) for name, tensor in layer.state_dict().items()}


def set_weights(layer: paddle.nn.Layer, weights: Mapping[str, Any]) -> None:
    optional = _optional_weights(layer, weights)
    tensors = {name: tensor for name, tensor in layer.state_dict().items() if name not in optional}
    arrays = {
        name: as_numbers(f"weight {name}", value)
        for name, value in weights.items()
        if name not in optional and not str(name).startswith(NOT_A_WEIGHT)
    }
    _require_same_layout(arrays, tensors)
    for name, array in arrays.items():
        with np.errstate(over="ignore"):  # what the model's dtype cannot hold is refused below
            arrays[name] = array.astype(tensors[name].numpy().dtype)
        require_finite(f"weight {name}", array)
        require_finite(f"weight {name}", arrays[name])
    for name, tensor in tensors.items():
        tensor.set_value(arrays[name])
    _set_optional(optional)


@paddle.no_grad()
def sync_weights(source: paddle.nn.Layer, target: paddle.nn.Layer, decay: float) -> None:
    decay = number_in("decay", decay, 0, 1)
    if target is source:
        raise InputError("a model cannot be synced to itself")
    sources = source.state_dict()
    _set_optional(_optional_weights(target, sources))
    targets = target.state_dict()
    _require_same_layout(sources, targets)
    # A layer that is used twice is listed under both names, yet must decay only once.
    for name, old in {id(old): (name, old) for name, old in targets.items()}.values():
        new = sources[name]
        if decay and paddle.is_floating_point(old):
            new = decay * old + (1 - decay) * new
        paddle.assign(new, old)


def evaluating(model: paddle.nn.Layer) -> AbstractContextManager[None]:
    """Turns dropout and batch-norm updates off, then gives each layer its own mode back."""
    return _in_evaluation_mode(layers_of(model))


def using_running_statistics(model: paddle.nn.Layer) -> AbstractContextManager[None]:
    """`evaluating`, for the batch-norm layers alone."""
    return _in_evaluation_mode([x for x in layers_of(model) if isinstance(x, BATCH_NORMS)])


@contextmanager
def _in_evaluation_mode(layers: list[paddle.nn.Layer]) -> Iterator[None]:
    training = [vars(layer) for layer in layers if layer.training]
    for attributes in training:  # a layer's own __setattr__ is slow
        attributes["training"] = False
    try:
        yield
    finally:
        for attributes in training:
            attributes["training"] = True


def _optional_weights(model: paddle.nn.Layer, weights: Mapping[str, Any]) -> dict[str, Any]:
    """Those that may be absent. By full name: the layer, its own name, and the value or None."""
    found = {}
    for prefix, layer in model.named_sublayers(include_self=True):
        for own, shape in vars(layer).get("optional_shapes", {}).items():
            name = f"{prefix}.{own}".lstrip(".")
            value = weights.get(name)
            if value is not None and shape == (1,):  # a factor
                value = np.array([positive_number(name, one_number(name, value))])
            elif value is not None:
                with np.errstate(over="ignore"):
                    value = as_numbers(f"weight {name}", value).astype(np.float32)
                _require_same_layout({name: value}, {name: np.empty(shape)})
                require_finite(f"weight {name}", value)
            found[name] = layer, own, value
    return found


def _set_optional(found: Mapping[str, Any]) -> None:
    for layer, name, value in found.values():
        layer.set_optional_weight(name, value)


def _require_same_layout(given: Mapping[str, Any], own: Mapping[str, Any]) -> None:
    # Paddle's set_state_dict only warns about these.
    for name, tensor in own.items():
        if name not in given:
            raise InputError(f"the weights lack {name}, which the model has")
        if list(given[name].shape) != list(tensor.shape):
            raise InputError(
                f"weight {name} has shape {list(given[name].shape)}, "
                f"but the model needs {list(tensor.shape)}"
            )
    for name in given:
        if name not in own:
            raise InputError(f"the weights hold {name}, which the model lacks")
