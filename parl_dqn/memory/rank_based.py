"""Replay by the rank of the TD error (Schaul et al., 2016)."""

from typing import Any

import numpy as np

from parl_dqn._common.arrays import require_finite, require_like
from parl_dqn.memory import rank_kernels
from parl_dqn.memory.rank_kernels import ID, SIZE
from parl_dqn.memory.sampler import Prioritized, Sampler


class RankBased(Prioritized):
    """priority = rank ** -alpha, where the largest |error| has rank 1, as does a new transition.

    Ranks are exact; the paper approximates them with a heap. Batches, weights and beta are as in
    `Proportional`.
    """

    bytes_per_transition = 56

    def __init__(
        self, alpha: float = 0.7, beta: float = 0.5, beta_increment: float = 0.001
    ) -> None:
        super().__init__(alpha, beta, beta_increment)

    def reset(self, capacity: int) -> None:
        self._links = np.zeros((capacity + 1, 5), np.int64)
        self._errors = np.zeros(capacity + 1)
        self._mass_up_to = np.cumsum(np.arange(1.0, capacity + 1) ** -self.alpha)

    def add(self, id: int) -> None:
        first = self._nodes_at(np.zeros(1, np.int64))
        error = self._errors[first] if first[0] else np.ones(1)
        rank_kernels.place(self._links, self._errors, np.array([id], np.int64), error)

    def remove(self, id: int) -> None:
        rank_kernels.remove(self._links, id % len(self._mass_up_to) + 1)

    def update(self, ids: np.ndarray, errors: np.ndarray) -> None:
        self._require_pairs(ids, errors)
        rank_kernels.place(self._links, self._errors, ids, errors)

    def draw(
        self, count: int, ids: range, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        size = len(ids)
        masses = (np.arange(count) + rng.random(count)) * (self._mass_up_to[size - 1] / count)
        ranks = np.searchsorted(self._mass_up_to[: size - 1], masses, side="right")
        weights = ((ranks + 1) / size) ** (self.alpha * self._next_beta())
        return self._links[self._nodes_at(ranks), ID], weights.astype(np.float32)

    def state_dict(self) -> dict[str, Any]:
        nodes = np.flatnonzero(self._links[:, SIZE])
        # The links are rebuilt on loading: compiled code must not follow pointers from a file.
        attributes = {
            name: value
            for name, value in Sampler.state_dict(self).items()
            if name not in ("_links", "_errors", "_mass_up_to")
        }
        ids, errors = self._links[nodes, ID], self._errors[nodes]
        return {"attributes": attributes, "ids": ids, "errors": errors}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        ids, errors = np.array(state["ids"], np.int64).ravel(), np.array(state["errors"])
        require_like("the sampler's errors", errors, ids.shape, self._errors.dtype)
        require_finite("the sampler's errors", errors)
        super().load_state_dict(state["attributes"])
        self.reset(len(self._mass_up_to))
        rank_kernels.place(self._links, self._errors, ids, errors)

    def _nodes_at(self, ranks: np.ndarray) -> np.ndarray:
        nodes = np.empty(len(ranks), np.int64)
        rank_kernels.nodes_at(self._links, ranks, nodes)
        return nodes
