"""How an agent picks actions while it trains."""

from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn._common.means import Means, mean_to_log
from parl_dqn.settings.schema import DEFAULTS, checked


class Exploration:
    """A rule for exploring. Attributes that are numbers or arrays are kept in checkpoints."""

    logged_means: Means | None = None  # those of the agent that has it
    built_attributes: tuple[str, ...] = ("logged_means",)

    def choose(self, q: np.ndarray, step: int, rng: np.random.Generator) -> int:
        """An index into `q`. With several actions at once, it is called for each branch.

        Args:
            q: [A], where illegal actions are -inf.
            step: Environment steps since the warm-up, during which the agent acts at random.
            rng: Draw from this, so that seeds and resumes hold.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define choose")

    def on_episode(self, score: float, info: dict[str, Any]) -> None:
        """It is called as each training episode ends, in the warm-up too, and never in evaluation.

        Args:
            score: The episode's sum of rewards.
            info: That of its last step.
        """

    def log(self, name: str, value: Any) -> None:
        """Adds a number to a run's metrics.csv.

        Args:
            name: The column.
            value: A number, or an array, whose mean is taken.
        """
        if (mean := mean_to_log(name, value)) is not None and self.logged_means is not None:
            self.logged_means.add(f"log:{name}", mean)


class EpsilonGreedy(Exploration):
    """A random legal action with probability epsilon, which falls in a line after the warm-up.

    Args:
        start: Epsilon at the end of the warm-up.
        end: The epsilon that it falls to.
        decay_steps: Environment steps for that fall.
    """

    saved_attributes = ("start", "end", "decay_steps")

    def __init__(
        self,
        start: float = DEFAULTS.epsilon_start,
        end: float = DEFAULTS.epsilon_end,
        decay_steps: int = DEFAULTS.epsilon_decay_steps,
    ) -> None:
        self.start, self.end, self.decay_steps = checked(
            epsilon_start=start, epsilon_end=end, epsilon_decay_steps=decay_steps
        )

    def epsilon(self, step: int) -> float:
        if step >= self.decay_steps:
            return self.end
        return self.start + (self.end - self.start) * step / self.decay_steps

    def choose(self, q: np.ndarray, step: int, rng: np.random.Generator) -> int:
        if rng.random() < self.epsilon(step):
            (legal,) = (q != -np.inf).nonzero()
            return int(legal[int(rng.random() * len(legal))])
        return int(q.argmax())


def choose_each(
    rule: Exploration, q: np.ndarray, mask: np.ndarray | None, step: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """An action for each row of `q`, and the sum of the rows' best values."""
    actions, best = [], 0.0
    for row, values in enumerate(q.tolist()):
        action = rule.choose(q[row], step, rng)
        if not 0 <= action < len(values) or (mask is not None and not mask[row, action]):
            raise InputError(f"{type(rule).__name__} chose illegal action {action}")
        best += max(values)
        actions.append(action)
    return np.array(actions, np.int64), best
