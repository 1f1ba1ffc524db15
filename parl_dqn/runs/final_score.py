"""The score that a run ends with: on the test episodes, beside what needs no learning."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_dqn.env.actions import Actions
from parl_dqn.evaluation.digits import estimate_text, score_text
from parl_dqn.evaluation.episodes import TEST, VALIDATION, Episode, episodes_of
from parl_dqn.evaluation.players import RANDOM, Constant, Player
from parl_dqn.evaluation.result import Evaluation
from parl_dqn.evaluation.statistics import Estimate, difference_of, mean_of
from parl_dqn.runs.evaluator import Evaluator

_MOST_EPISODES, _MOST_TO_CHOOSE = 200, 20
_TITLES = {"random": "random play", "constant": "the best constant action"}


@dataclass(frozen=True)
class FinalScore:
    """A baseline has played the policy's episodes, or as many of the first as it could."""

    policy: Evaluation
    baselines: dict[str, Evaluation]
    constant_action: Any

    def lead_over(self, name: str) -> Estimate:
        theirs = self.baselines[name].returns
        return difference_of(self.policy.returns[: len(theirs)], theirs)

    def beats(self, name: str) -> bool:
        interval = self.lead_over(name).interval
        return interval is not None and interval[0] > 0

    def headline(self) -> str:
        count, cut = len(self.policy.returns), sum(self.policy.capped)
        notes = ["95% interval"] * (count > 1) + [f"{cut} cut at the step cap"] * (cut > 0)
        text = f"{estimate_text(mean_of(self.policy.returns))} over {count} new episodes"
        return f"{text} ({'; '.join(notes)})" if notes else text

    def comparisons(self) -> Iterator[str]:
        for name, theirs in self.baselines.items():
            count, lead = len(theirs.returns), self.lead_over(name)
            which = (
                "the same episodes" if count == len(self.policy.returns) else f"the first {count}"
            )
            title = _TITLES[name] + f" ({self.constant_action})" * (name == "constant")
            verdict = "beats it" if self.beats(name) else "has not beaten it"
            yield (
                f"on {which}, {title} scores {score_text(theirs.mean)}; "
                f"the policy {verdict}: the difference is {estimate_text(lead)}"
            )
        if left_out := [title for name, title in _TITLES.items() if name not in self.baselines]:
            yield f"not compared with {' or '.join(left_out)}: a tenth of the training is too short"

    def summary(self) -> dict[str, Any]:
        baselines: dict[str, dict[str, Any]] = {
            name: {"mean": theirs.mean, "episodes": len(theirs.returns), "beaten": self.beats(name)}
            for name, theirs in self.baselines.items()
        }
        if "constant" in baselines:
            baselines["constant"]["action"] = self.constant_action
        return {
            "eval_mean": self.policy.mean,
            "eval_std": self.policy.std,
            "eval_interval": self.policy.interval and [*self.policy.interval],
            "eval_episodes": len(self.policy.returns),
            "eval_capped": sum(self.policy.capped),
            "baselines": baselines,
        }


class _Budget:
    """Environment steps, and not seconds, so that a run gives the same score on any machine."""

    def __init__(self, evaluator: Evaluator, steps: float) -> None:
        self._evaluator, self._end = evaluator, evaluator.steps + steps

    @property
    def left(self) -> float:
        return max(self._end - self._evaluator.steps, 0)

    def until(self, share: float, episodes: Iterable[Episode], least: int) -> Iterator[Episode]:
        """The first `least`, and then more until that share of what is left now has been used."""
        end = self._evaluator.steps + share * self.left
        for number, episode in enumerate(episodes):
            if number >= least and self._evaluator.steps >= end:
                return
            yield episode


def final_score(
    evaluator: Evaluator, actions: Actions, least: int, steps: float, tell: Callable[[str], Any]
) -> FinalScore:
    """The policy plays `least` episodes in any case. All else takes at most about `steps`."""
    budget, episodes = _Budget(evaluator, steps), episodes_of(TEST, max(least, _MOST_EPISODES))

    def play(player: Player, wanted: Iterable[Episode], share: float) -> Evaluation:
        return evaluator.try_baseline(player, wanted, math.floor(share * budget.left), tell)

    # The baselines go first, as theirs are often the longer episodes.
    played = {"random": play(RANDOM, budget.until(1 / 4, episodes, least), 1 / 2)}
    episodes = episodes[: max(len(played["random"].returns), least)]
    if constant := _best_constant(evaluator, actions, budget, tell):
        played["constant"] = play(constant, budget.until(1 / 2, episodes, least), 1)
    played = {name: result for name, result in played.items() if len(result.returns) > 1}
    count = max(min((len(result.returns) for result in played.values()), default=0), least)
    policy = evaluator.play(budget.until(1, episodes[:count], least))
    baselines = {name: result.first(len(policy.returns)) for name, result in played.items()}
    return FinalScore(policy, baselines, constant and constant.numbers)


def _best_constant(
    evaluator: Evaluator, actions: Actions, budget: _Budget, tell: Callable[[str], Any]
) -> Constant | None:
    """It is picked on the validation episodes, as the best weights are."""
    constants = [Constant(n, actions) for n in range(max(actions.branches or [actions.count]))]
    episodes, returns = episodes_of(VALIDATION, _MOST_TO_CHOOSE), []
    each = budget.left / 2 / len(constants)
    for constant in constants:
        returns.append(evaluator.try_baseline(constant, episodes, each, tell).returns)
        if not (episodes := episodes[: len(returns[-1])]):
            return None
    return constants[np.argmax([np.mean(own[: len(episodes)]) for own in returns])]
