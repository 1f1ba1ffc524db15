"""Steps that were taken elsewhere: by a user's own loop, or in a dataset."""

from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn.env.task import Task
from parl_dqn.memory.checks import checked_reward
from parl_dqn.sources.source import Source
from parl_dqn.sources.tracker import Act

_ONLY = slice(0, 1)


class ObservedSource(Source):
    """With a `policy`, a recurrent model's states are worked out, however the steps were chosen."""

    def __init__(self, task: Task, state_size: int, policy: Act | None = None) -> None:
        super().__init__(task, state_size)
        self._policy, self._expected = policy if state_size else None, b""

    def add(
        self, obs: Any, act: Any, reward: Any, next_obs: Any, terminal: bool, ended: bool, mask: Any
    ) -> None:
        """Counts the step too. `mask` is that of `next_obs`."""
        task, tracker = self.task, self.tracker
        if task.is_game:
            raise InputError("observe cannot tell whose turn it is, so train on a game with fit")
        if task.agents:
            raise InputError("observe takes one agent's step, so train a team with fit")
        encoded, next_encoded = task.encoder.borrowed(obs), task.encoder.borrowed(next_obs)
        action, more = task.actions.index(act), {}
        if mask is not None or task.has_masks:
            mask = task.masks.in_observation(next_obs) if mask is None else mask
            if mask is not None:
                more["next_mask"] = task.actions.mask(mask)
            elif not terminal:
                raise InputError(
                    "this environment masks actions, so each step needs the mask of its next "
                    "observation: next_mask in observe, or next_action_masks in a dataset"
                )
        # An episode may be left without a word; returns must not run into the next.
        begins = encoded.tobytes() != self._expected
        if begins or self._policy is not None:  # a refusal must come before any change
            reward, next_encoded = checked_reward(reward), task.encoder(next_obs).copy()
        if begins:
            tracker.begin(_ONLY, task.encoder(obs), None, None)
        if self._policy is not None:
            tracker.masks = None
            tracker.act(self._policy)
        tracker.record(0, action, reward, next_encoded, terminal, ended, more)  # type: ignore[arg-type]
        self._expected, self.queue.counted = (
            b"" if ended else next_encoded.tobytes(),
            self.queue.end,
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._expected = self.tracker.obs.tobytes() if self.tracker.episodes["live"][0] else b""
