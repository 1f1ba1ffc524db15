"""What an actor sends the learner."""

from typing import NamedTuple

import numpy as np

from parl_dqn.distributed.frame_stream import Packed


class Shipment(NamedTuple):
    """B complete n-step transitions."""

    observations: Packed  # obs and next_obs of each, in turn
    action: np.ndarray
    reward: np.ndarray
    terminal: np.ndarray
    steps: np.ndarray
    next_mask: np.ndarray | None
    priority: np.ndarray | None  # None if the memory has no use for it
    episodes: dict[int, tuple[float, int]]  # return and length, by the row that ends one
    decisions: int  # with `best_q`, for the mean Q in the metrics
    best_q: float
