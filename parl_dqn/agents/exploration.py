"""How an agent picks actions while it trains."""

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn.env.actions import Actions
from parl_dqn.settings.schema import DEFAULTS, checked


class Exploration:
    """A rule for exploring. Attributes that are numbers or arrays are kept in checkpoints."""

    def choose(self, q: np.ndarray, step: int, rng: np.random.Generator) -> int:
        """An index into `q`. With several actions at once, it is called for each branch.

        Args:
            q: [A], where illegal actions are -inf.
            step: Environment steps since the warm-up, during which the agent acts at random.
            rng: Draw from this, so that seeds and resumes hold.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define choose")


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


def random_actions(
    rows: int, actions: Actions, mask: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Each legal action is as likely as any other."""
    if mask is None:
        return (rng.random((rows, *actions.shape)) * (actions.branches or actions.count)).astype(
            np.int64
        )
    require_legal_action(actions, mask)
    chosen = []
    for legal in actions.tables(mask, False):
        so_far = legal.cumsum(1)
        chosen.append((so_far > (rng.random(len(legal)) * so_far[:, -1])[:, None]).argmax(1))
    return actions.joined(chosen)


def require_legal_action(actions: Actions, mask: np.ndarray) -> None:
    for legal in actions.tables(mask, False):
        if not legal.any(1).all():
            raise InputError("the action mask allows no action, but the episode has not ended")
