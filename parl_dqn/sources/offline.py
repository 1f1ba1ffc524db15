"""Learning with no environment to step."""

from typing import Any

from parl_dqn.sources.source import Source
from parl_dqn.sources.tracker import Act


class OfflineSource(Source):
    """Its steps hold no transition, so that each one is just an update."""

    stepping, exact = "offline", True

    def step(self, policy: Act, limit: int) -> int:
        return limit

    def state_dict(self) -> dict[str, Any]:
        return {}
