"""What is replayed: the base classes of samplers, and the uniform one."""

from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError, number_in
from parl_dqn.memory import storage_kernels
from parl_dqn.state.attributes import load_plain_attributes, plain_attributes


class Sampler:
    """Picks transitions by id. Ids count up from 0, and `id % capacity` is a transition's slot.

    Only `draw` must be written. Attributes that are numbers or arrays are kept in checkpoints.
    """

    prioritized = False  # whether the algorithm must apply weights and report errors
    bytes_per_transition = 0
    built_attributes: tuple[str, ...] = ("_taken",)  # which a memory sets

    def reset(self, capacity: int) -> None:
        """Starts empty. The memory calls it when it is built or cleared.

        Args:
            capacity: The memory's `max_size`.
        """

    def add(self, id: int) -> None:
        """A transition was stored, in place of whatever its slot held.

        Args:
            id: The new transition.
        """
        self.add_range(range(id, id + 1))

    def add_range(self, ids: range) -> None:
        """In place of `add`, unless that is overridden.

        Args:
            ids: New transitions, in consecutive slots.
        """

    def remove(self, id: int) -> None:
        """A transition left before its slot was needed.

        Args:
            id: That transition.
        """

    def update(self, ids: np.ndarray, errors: np.ndarray) -> None:
        """Takes the errors of an update, if the sampler is `prioritized`.

        Args:
            ids: Transitions that are still stored.
            errors: Their absolute TD errors, all finite.
        """

    def draw(
        self, count: int, ids: range, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ids of a batch, and an importance weight for each.

        Args:
            count: The size of the batch.
            ids: The range of stored transitions, oldest first.
            rng: Draw from this, so that seeds and resumes hold.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define draw")

    def state_dict(self) -> dict[str, Any]:
        return plain_attributes(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        load_plain_attributes(self, state)


class Uniform(Sampler):
    """Every stored transition is as likely as any other, with replacement."""

    def draw(
        self, count: int, ids: range, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        drawn, weights = np.empty(count, np.int64), np.empty(count, np.float32)
        storage_kernels.spread_evenly(rng.random(count), ids.start, len(ids), drawn, weights)
        return drawn, weights


class Prioritized(Sampler):
    """The exponents that both samplers of Schaul et al. (2016) have."""

    prioritized = True
    saved_attributes: tuple[str, ...] = ("alpha", "beta", "beta_increment")

    def __init__(self, alpha: float, beta: float, beta_increment: float) -> None:
        self.alpha = number_in("alpha", alpha, 0)
        self.beta = number_in("beta", beta, 0, 1)
        self.beta_increment = number_in("beta_increment", beta_increment, 0, 1)

    def next_beta(self) -> float:
        beta, self.beta = self.beta, min(1.0, self.beta + self.beta_increment)
        return float(beta)


def require_pairs(ids: np.ndarray, errors: np.ndarray) -> None:
    if len(ids) != len(errors):  # the kernels would read past the shorter one
        raise InputError(f"got {len(ids)} ids but {len(errors)} errors")
