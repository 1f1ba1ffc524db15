"""The steps that a user's own loop hands to `observe`."""

from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn.memory.checks import checked_reward
from parl_dqn.sources.episode import Episode
from parl_dqn.sources.source import Act, Source


class OwnLoop(Source):
    """Its environment counts as one more, after those of the agent's `source`."""

    def __init__(self, source: Source, greedy: Act) -> None:
        super().__init__(source.env, source.encoder)
        self.keep_states(0 if source.states is None else source.states.shape[1])
        self._greedy = greedy
        self._index, self._episode = source.envs, Episode()

    def add(
        self, obs: Any, act: Any, reward: Any, next_obs: Any, terminal: bool, ended: bool, mask: Any
    ) -> None:
        if self.is_game:
            raise InputError("observe cannot tell whose turn it is, so train on a game with fit")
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
        length = self._episode.length
        self._episode.move(
            self.queue, self._index, action, reward, next_obs, terminal, ended, mask, 0
        )
        if self.states is not None:  # worked out here, since the loop may act in any way
            before = self.act_in_state(self._greedy, obs[None], None, [0], [length])[1]
            self.queue.add_to_last("state", before)
        self.queue.release(1)

    def state_dict(self) -> dict[str, Any]:
        states = {} if self.states is None else {"states": self.states.copy()}
        return self._episode.position() | states

    def load_state_dict(self, state: Any) -> None:
        self._episode = Episode(state["obs"], state["length"], state["score"])
        self.states = self.states_from(state)
