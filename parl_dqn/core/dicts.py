"""Cutting a flat observation back into the parts of its Dict."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import paddle

from parl_dqn._common.errors import InputError
from parl_dqn._common.ownership import in_place_of, stands_in_for

Shapes = Mapping[Any, Any]  # of each part, without the batch; a nested part has a dict of its own


def size_of(shape: Any) -> int:
    return sum(map(size_of, shape.values())) if isinstance(shape, Mapping) else math.prod(shape)


def split(obs: paddle.Tensor, shapes: Shapes) -> dict[Any, Any]:
    """[B, size] to a tensor [B, *shape] for each part. They lie in the order of `shapes`."""
    parts, start = {}, 0
    for key, shape in shapes.items():
        part = obs[:, start : start + size_of(shape)]
        parts[key] = split(part, shape) if isinstance(shape, dict) else part.reshape([-1, *shape])
        start += size_of(shape)
    return parts


def taking_flat(forward: Callable[..., Any]) -> Callable[..., Any]:
    """A `forward` of a dict, that also takes observations as a memory and the hooks have them."""

    def flat_forward(self: Any, obs: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(obs, dict):
            if self.obs_parts is None:
                raise InputError("until an agent has this model, give it a dict of tensors")
            obs = split(obs, self.obs_parts)
        return forward(self, obs, *args, **kwargs)

    if stands_in_for(forward):
        return forward
    del in_place_of(forward, flat_forward).__wrapped__  # or an export would skip the wrapper
    return paddle.jit.not_to_static(flat_forward)  # Paddle 2 cannot rewrite a closure
