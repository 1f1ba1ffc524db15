"""MinAtar games whose episodes follow from their seeds alone."""

from typing import Any

import gymnasium


class FreshStart(gymnasium.Wrapper):
    """Forgets the last action at a reset.

    MinAtar's sticky actions would repeat it in the next episode, which then could be neither
    resumed nor evaluated again from its seed.
    """

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.get_wrapper_attr("game").last_action = 0
        return self.env.reset(seed=seed, options=options)
