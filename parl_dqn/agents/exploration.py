"""How an agent picks actions while it trains."""

import numpy as np

from parl_dqn._common.errors import InputError, number_in, whole_number


class Exploration:
    """A rule for exploring. Attributes that are numbers or arrays are kept in checkpoints."""

    def choose(self, q: np.ndarray, step: int, rng: np.random.Generator) -> int:
        """An index into `q` [A], where illegal actions are -inf.

        `step` counts environment steps since the warm-up, during which the agent acts at random.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define choose")


class EpsilonGreedy(Exploration):
    """A random legal action with chance epsilon, which falls in a line after the warm-up."""

    def __init__(self, start: float = 1.0, end: float = 0.05, decay_steps: int = 10_000) -> None:
        self.start = number_in("epsilon's start", start, 0, 1)
        self.end = number_in("epsilon's end", end, 0, 1)
        self.decay_steps = whole_number("decay_steps", decay_steps, 0)

    def epsilon(self, step: int) -> float:
        if step >= self.decay_steps:
            return self.end
        return self.start + (self.end - self.start) * step / self.decay_steps

    def choose(self, q: np.ndarray, step: int, rng: np.random.Generator) -> int:
        if rng.random() < self.epsilon(step):
            return random_action(len(q), q != -np.inf, rng)
        return int(q.argmax())


def random_action(count: int, mask: np.ndarray | None, rng: np.random.Generator) -> int:
    if mask is None:
        return int(rng.random() * count)
    (legal,) = mask.nonzero()
    return int(legal[int(rng.random() * len(legal))])


def legal_values(q: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    if mask is None:
        return q
    require_legal_action(mask)
    return np.where(mask, q, -np.inf)


def require_legal_action(mask: np.ndarray | None) -> None:
    if mask is not None and not mask.any():
        raise InputError("the action mask allows no action, but the episode has not ended")
