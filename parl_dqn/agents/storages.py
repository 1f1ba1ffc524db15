"""The storage that suits a task's observations."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from gymnasium import spaces

from parl_dqn.env.make import stack_size
from parl_dqn.env.spaces import ObservationEncoder
from parl_dqn.env.task import Task
from parl_dqn.memory import SharedFrames
from parl_dqn.memory.image_parts import ImageParts
from parl_dqn.memory.storage import MOST_BITS, Storage

_SHARED_FROM_BYTES = 2048  # smaller single frames are not worth an index


def storage_for(
    task: Task, least_window: int, envs: int, keeps_every_step: bool = False
) -> Storage:
    """Shared frames where they save room, unless no step may be dropped."""
    encode, history = task.encoder, stack_size(task.env) or 1
    # A frame is last named a stack after it was first, in any environment, by either player.
    window = max(2 * envs * (history + 2) * (1 + task.is_game), least_window)
    images = {start: leaf.shape for start, leaf in encode.images() if leaf.dtype == np.uint8}
    if images and not keeps_every_step:
        parts = [(at, math.prod(s), history if s[0] == history else 1) for at, s in images.items()]
        return ImageParts(parts, _packed_parts(encode, without=images), window)
    if keeps_every_step or encode.dtype != np.uint8 or len(encode.shape) != 3:
        return Storage(_packed_parts(encode))
    data_format = encode.guess_data_format()
    if encode.shape[0 if data_format == "NCHW" else 2] % history:
        history = 1
    if history == 1 and math.prod(encode.shape) < _SHARED_FROM_BYTES:
        return Storage()
    return SharedFrames(history, data_format, window=window)


def _packed_parts(encode: ObservationEncoder, without: Collection[int] = ()) -> list[int] | None:
    """As `Storage` takes them, but for the parts that start at `without`. None if none packs."""
    sizes: list[int] = []
    whole: Any = [((), 0, encode.space)] * (encode.is_box and len(encode.shape) == 1)
    for _, start, leaf in encode.parts() or whole:
        if isinstance(leaf, spaces.Discrete):
            sizes.append(int(leaf.n))
        elif isinstance(leaf, spaces.MultiDiscrete):
            sizes += leaf.nvec.ravel().tolist()
        elif start not in without:
            full, rest = divmod(count := spaces.flatdim(leaf), MOST_BITS)
            bits = [-MOST_BITS] * full + [-rest] * bool(rest)
            sizes += bits if full > 1 and _is_binary(leaf) else [1] * count
    return None if set(sizes) <= {1} else sizes


def _is_binary(space: Any) -> bool:
    if isinstance(space, spaces.MultiBinary):
        return True
    return space.dtype.kind in "biu" and space.low.min() >= 0 and space.high.max() <= 1
