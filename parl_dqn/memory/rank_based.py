"""Replay by the rank of the TD error (Schaul et al., 2016)."""

from typing import Any, NamedTuple

import numpy as np

from parl_dqn._common.arrays import require_finite, require_like
from parl_dqn._common.errors import number_in
from parl_dqn.memory import rank_kernels
from parl_dqn.memory.rank_kernels import ID, SIZE
from parl_dqn.memory.sampler import Prioritized, require_pairs


class _Ranking(NamedTuple):
    links: np.ndarray
    errors: np.ndarray
    mass_up_to: np.ndarray  # by rank


def _mass_up_to(capacity: int, alpha: float) -> np.ndarray:
    return np.cumsum(np.arange(1.0, capacity + 1) ** -alpha)


class RankBased(Prioritized):
    """Prioritized replay, with priority = rank ** -alpha.

    The largest |error| has rank 1, as does a new transition. Ranks are exact; the paper
    approximates them with a heap. Batches and weights are as in `Proportional`.

    Args:
        alpha: 0 draws uniformly; a larger one favours the first ranks.
        beta: As in `Proportional`.
        beta_increment: As in `Proportional`.
    """

    bytes_per_transition = 56
    built_attributes = ("_ranking",)

    def __init__(
        self, alpha: float = 0.7, beta: float = 0.5, beta_increment: float = 0.001
    ) -> None:
        super().__init__(alpha, beta, beta_increment)

    def reset(self, capacity: int) -> None:
        links, errors = np.zeros((capacity + 1, 5), np.int64), np.zeros(capacity + 1)
        self._ranking = _Ranking(links, errors, _mass_up_to(capacity, self.alpha))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "alpha" and "_ranking" in vars(self) and value != self.alpha:
            masses = self._ranking.mass_up_to
            masses[:] = _mass_up_to(len(masses), number_in("alpha", value, 0))
        super().__setattr__(name, value)

    def add_range(self, ids: range) -> None:
        (first,) = self._nodes_at(np.zeros(1, np.int64))
        errors = np.full(len(ids), self._ranking.errors[first] if first else 1.0)
        rank_kernels.place(
            self._ranking.links, self._ranking.errors, np.arange(ids.start, ids.stop), errors
        )

    def remove(self, id: int) -> None:
        rank_kernels.remove(self._ranking.links, id % len(self._ranking.mass_up_to) + 1)

    def update(self, ids: np.ndarray, errors: np.ndarray) -> None:
        require_pairs(ids, errors)
        rank_kernels.place(self._ranking.links, self._ranking.errors, ids, errors)

    def draw(
        self, count: int, ids: range, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        size = len(ids)
        masses = (np.arange(count) + rng.random(count)) * (
            self._ranking.mass_up_to[size - 1] / count
        )
        ranks = np.searchsorted(self._ranking.mass_up_to[: size - 1], masses, side="right")
        weights = ((ranks + 1) / size) ** (self.alpha * self.next_beta())
        return self._ranking.links[self._nodes_at(ranks), ID], weights.astype(np.float32)

    def state_dict(self) -> dict[str, Any]:
        nodes = np.flatnonzero(self._ranking.links[:, SIZE])
        # The links are rebuilt on loading: compiled code must not follow pointers from a file.
        ids, errors = self._ranking.links[nodes, ID], self._ranking.errors[nodes]
        return {"attributes": super().state_dict(), "ids": ids, "errors": errors}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        ids, errors = np.array(state["ids"], np.int64).ravel(), np.array(state["errors"])
        require_like("the sampler's errors", errors, ids.shape, self._ranking.errors.dtype)
        require_finite("the sampler's errors", errors)
        super().load_state_dict(state["attributes"])
        self.reset(len(self._ranking.mass_up_to))
        rank_kernels.place(self._ranking.links, self._ranking.errors, ids, errors)

    def _nodes_at(self, ranks: np.ndarray) -> np.ndarray:
        nodes = np.empty(len(ranks), np.int64)
        rank_kernels.nodes_at(self._ranking.links, ranks, nodes)
        return nodes
