"""The steps that a user's own loop hands to `observe`."""

from typing import Any

from parl_dqn.memory.checks import checked_reward
from parl_dqn.sources.episode import Episode
from parl_dqn.sources.source import Source


class OwnLoop(Source):
    """Its environment counts as one more, after those of the agent's `source`."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.env, source.encoder)
        self._index, self._episode = source.envs, Episode()

    def add(
        self, obs: Any, act: Any, reward: Any, next_obs: Any, terminal: bool, ended: bool, mask: Any
    ) -> None:
        raw, obs, next_obs = next_obs, self.encoder(obs), self.encoder(next_obs)
        mask = self.masks.in_observation(raw) if mask is None else mask
        action, reward, mask = (
            self.actions.index(act),
            checked_reward(reward),
            self.actions.mask(mask),
        )
        # A loop may leave an episode without saying so; returns must not run into the next.
        if self._episode.obs is None or obs.tobytes() != self._episode.obs.tobytes():
            self._episode = Episode(obs)
        self._episode.move(
            self.queue, self._index, action, reward, next_obs, terminal, ended, mask, 0
        )
        self.queue.release(1)

    def state_dict(self) -> dict[str, Any]:
        return self._episode.position()

    def load_state_dict(self, state: Any) -> None:
        self._episode = Episode(state["obs"], state["length"], state["score"])
