"""The number by which policies are compared."""

import math
from dataclasses import dataclass, field

from parl_dqn._common.errors import InputError, suggestion
from parl_dqn.evaluation.result import Evaluation


@dataclass(frozen=True)
class Metric:
    key: str = "return"
    sign: int = 1  # -1 where less is better
    is_named: bool = field(default=False, compare=False)  # by the user

    @classmethod
    def named(cls, text: object) -> "Metric":
        """A key of `info`, or "return" or "length". A leading minus means that less is better."""
        if text is None:
            return cls()
        if not isinstance(text, str) or not text.strip(" -−"):
            raise InputError(f"metric must be a key of info, such as -makespan, not {text!r}")
        key = text.strip().lstrip("-−")
        return cls(key.strip(), 1 if key == text.strip() else -1, is_named=True)

    def __str__(self) -> str:
        return "-" * (self.sign < 0) + self.key

    def of(self, result: Evaluation, whose: str) -> list[float]:
        """A number for each episode. To leave out those without one would flatter a policy."""
        known = {"length": [*map(float, result.lengths)], **result.info, "return": result.returns}
        if self.key not in known:
            raise InputError(
                f"metric: under {whose}, the last info of an episode has no number {self.key}"
                + (suggestion(self.key, known) or f"; there are {', '.join(known)}")
            )
        if missing := sum(not math.isfinite(value) for value in known[self.key]):
            raise InputError(
                f"metric: under {whose}, {missing} of {len(result.returns)} episodes ended with no "
                f"finite {self.key} in info; give it a value however an episode ends"
            )
        return known[self.key]
