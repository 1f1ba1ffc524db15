"""Replay in proportion to TD error (Schaul et al., 2016)."""

from typing import Any

import numpy as np

from parl_dqn._common.errors import number_in, positive_number
from parl_dqn.memory import tree_kernels
from parl_dqn.memory.sampler import Prioritized, require_pairs
from parl_dqn.memory.sum_tree import SumTree

_TINY = 1e-300  # a priority of exactly 0 would mean an empty slot


class Proportional(Prioritized):
    """Prioritized replay, with priority = min(|error| + epsilon, max_error) ** alpha.

    A new transition gets the largest priority in the memory. A batch of n draws once from each of n
    equal ranges of the total. Weight = (priority / smallest priority in the memory) ** -beta.

    Args:
        alpha: 0 draws uniformly, and 1 in full proportion to the error.
        beta: How far the weights undo the bias of that: 0 not at all, 1 fully.
        beta_increment: What beta gains with each batch, up to 1.
        epsilon: Keeps a transition without error from never being drawn.
        max_error: All larger errors get the same priority. By default there is no cap, which would
            make replay nearly uniform where errors are large.
    """

    bytes_per_transition = 12
    saved_attributes = (*Prioritized.saved_attributes, "epsilon", "max_error")
    built_attributes = ("tree",)

    def __init__(
        self,
        alpha: float = 0.6,
        beta: float = 0.4,
        beta_increment: float = 0.001,
        epsilon: float = 0.01,
        max_error: float | None = None,
    ) -> None:
        super().__init__(alpha, beta, beta_increment)
        self.epsilon = 0.0 if epsilon == 0 else positive_number("epsilon", epsilon)
        self.max_error = None if max_error is None else positive_number("max_error", max_error)

    def reset(self, capacity: int) -> None:
        self.tree = SumTree(capacity)

    def __setattr__(self, name: str, value: Any) -> None:
        """The stored priorities follow a new alpha. Under an alpha of 0 they kept no error."""
        if name == "alpha" and "tree" in vars(self) and self.alpha not in (0, value):
            (slots,) = self.tree.priorities.nonzero()
            power = number_in("alpha", value, 0) / self.alpha
            self.tree.update(slots, np.maximum(self.tree.priorities[slots] ** power, _TINY))
        super().__setattr__(name, value)

    # The memory has checked ids and errors, so these go straight to the tree's kernels.

    def add_range(self, ids: range) -> None:
        slot = ids.start % self.tree.capacity
        tree_kernels.write_largest(*self.tree.kernel_arrays, slot, slot + len(ids))

    def remove(self, id: int) -> None:
        self.tree.update(id % self.tree.capacity, 0)

    def update(self, ids: np.ndarray, errors: np.ndarray) -> None:
        require_pairs(ids, errors)
        sizes = errors + self.epsilon
        if self.max_error is not None:
            np.minimum(sizes, self.max_error, out=sizes)
        priorities = np.maximum(sizes**self.alpha, _TINY)
        tree_kernels.write(*self.tree.kernel_arrays, ids % self.tree.capacity, priorities)

    def draw(
        self, count: int, ids: range, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        slots, weights = np.empty(count, np.int64), np.empty(count, np.float32)
        tree_kernels.draw_stratified(
            *self.tree.kernel_arrays, rng.random(count), self.next_beta(), slots, weights
        )
        return ids.start + (slots - ids.start) % self.tree.capacity, weights

    def state_dict(self) -> dict[str, Any]:
        slots = np.flatnonzero(self.tree.priorities)
        used = slots[-1] + 1 if len(slots) else 0
        return {"attributes": super().state_dict(), "priorities": self.tree.priorities[:used]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        tree = SumTree(self.tree.capacity)
        tree.update(np.arange(len(state["priorities"])), np.array(state["priorities"]))
        super().load_state_dict(state["attributes"])
        self.tree = tree
