"""What happened in training."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from parl_dqn._common.means import Means


@dataclass
class History:
    """Every finished episode and every evaluation during `fit`.

    Attributes:
        steps: The environment step at which each episode ended.
        returns: Each episode's sum of rewards.
        lengths: Each episode's steps.
        eval_steps: The step of each evaluation.
        eval_returns: Its mean return.
    """

    steps: list[int] = field(default_factory=list)
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    eval_steps: list[int] = field(default_factory=list)
    eval_returns: list[float] = field(default_factory=list)

    def plot(self, ax: Any = None, *, label: str | None = None, window: int = 20) -> Any:
        """Draws the returns and their running mean, and returns the axes.

        Args:
            ax: Matplotlib axes to draw on; by default new ones.
            label: The line's name in the legend.
            window: Episodes in the running mean.
        """
        from parl_dqn._common.fonts import font_families

        if ax is None:
            from matplotlib import pyplot

            _, ax = pyplot.subplots(figsize=(7, 4), layout="constrained")
        totals = np.concatenate([[0], np.cumsum(self.returns)])
        ends = np.arange(1, len(totals))
        starts = np.maximum(ends - window, 0)
        means = (totals[ends] - totals[starts]) / (ends - starts)
        (line,) = ax.plot(self.steps, means, label=_as_text(label or "training"))
        ax.plot(self.steps, self.returns, color=line.get_color(), alpha=0.15, linewidth=0.8)
        if self.eval_steps:
            name = None if label else "evaluation"
            ax.plot(self.eval_steps, self.eval_returns, "o", color=line.get_color(), label=name)
        ax.set(xlabel="environment steps", ylabel="return")
        ax.legend(prop={"family": font_families()})
        return ax


def _as_text(label: str) -> str:
    """Matplotlib reads `$a$` as maths, and leaves a label out if it begins with an underscore."""
    text = str(label).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" * text.startswith("_") + text


@dataclass
class Totals:
    """Running sums. The difference of two readings gives the means over the time between."""

    updates: int = 0
    loss: float = 0.0
    decisions: int = 0
    best_q: float = 0.0
    own: Means = field(default_factory=Means)  # a user's numbers

    def state_dict(self) -> dict[str, Any]:
        learning = {"updates": self.updates, "loss": self.loss}
        own = {"own": dict(self.own)} if self.own else {}
        return {**learning, "decisions": self.decisions, "best_q": self.best_q, **own}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.updates, self.loss = state["updates"], state["loss"]
        self.decisions, self.best_q = state["decisions"], state["best_q"]
        self.own.clear()  # in place, since an algorithm and a source add to it
        self.own.update(state.get("own", {}))
