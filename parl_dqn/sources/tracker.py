"""Where each environment's episode stands. Every source's steps pass through here."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from parl_dqn._common.arrays import as_matrix, require_finite, require_like
from parl_dqn._common.jit import Bound
from parl_dqn.env.task import Task
from parl_dqn.memory.checks import checked_reward, checked_rewards
from parl_dqn.memory.queue import StepQueue
from parl_dqn.memory.record import Rows, select
from parl_dqn.sources.tracker_kernels import EPISODE, record_step, record_steps

# From observations [N, ...] and masks [N, A], or None, to actions [N] or [N, branches]. A
# recurrent one also gets the states [N, size], and moves them on in place. If the rows are only
# some of the environments, the keyword `envs` says which.
Act = Callable[..., np.ndarray]

_POSITION = "length", "score", "live"


class Tracker:
    """It holds the observation, the mask, the lives, the turn and a recurrent model's state.

    In a game, a row of `states` has that of the player to move, and then the other's. `envs` is
    always a slice or an array of indices, and the arrays beside it have a row for each.
    """

    def __init__(self, task: Task, queue: StepQueue, state_size: int) -> None:
        self.task, self._state_size, count = task, state_size, queue.envs
        self.write_into(queue)
        self.obs = np.zeros((count, *task.encoder.shape), task.encoder.dtype)
        self.episodes, self.lives = np.zeros(count, EPISODE), np.zeros(count)
        self.masks: np.ndarray | None = None
        self.states = np.zeros((count, state_size * (1 + task.is_game)), np.float32)
        self._states_before = self.states.copy()

    def write_into(self, queue: StepQueue) -> None:
        self.queue, queue.recorder = queue, None

    def begin(self, envs: Any, obs: np.ndarray, masks: np.ndarray | None, lives: Any) -> None:
        self.obs[envs], self.episodes[envs] = obs, (0, 0.0, 1.0, True)
        self.lives[envs] = 0 if lives is None else lives
        if self._state_size:
            self.states[envs] = 0
        self._show(envs, masks)

    def act(self, policy: Act, envs: np.ndarray | None = None) -> np.ndarray:
        """For those environments, or for all."""
        obs, masks = self.obs, self.masks
        if envs is not None:
            policy = partial(policy, envs=envs)
            obs, masks = obs.take(envs, 0), None if masks is None else masks[envs]
        if not self._state_size:
            return policy(obs, masks)
        rows, self._states_before = slice(None) if envs is None else envs, self.states.copy()
        state = self.states[rows, : self._state_size].copy()
        actions = policy(obs, masks, state)
        self.states[rows, : self._state_size] = state
        return actions

    def record(
        self,
        env: int,
        action: Any,
        reward: Any,
        next_obs: np.ndarray,
        terminal: bool,
        ended: bool,
        more: Rows,
    ) -> None:
        """One environment's step. `more` has `lives` and optional columns, where there are any."""
        queue = self.queue
        if queue.end == len(queue.numbers):
            queue.make_room(1)
        row, reward = queue.end, reward if type(reward) is float else checked_reward(reward)
        record = queue.recorder or self._bind(record_step, 0, 0.0, True, True, self.obs[0])
        if not record(row, env, reward, terminal, ended, next_obs):
            checked_reward(reward)
            require_finite("the observation", next_obs)
        queue.action[row], queue.end = action, row + 1
        if more or queue.optional or self._state_size or self.masks is not None:
            self._note(slice(env, env + 1), row, more)

    def record_all(
        self, live: np.ndarray, actions: np.ndarray, results: tuple[np.ndarray, ...], more: Rows
    ) -> None:
        """A vector environment's step. Those that are not `live` have been reset by it.

        `results` are the float64 reward, terminal, ended and next_obs, in C order. Like `more`,
        they have a row for each environment.
        """
        (queue := self.queue).make_room(len(live))
        row, noted = queue.end, more or queue.optional or self._state_size or self.masks is not None
        fresh = (~self.episodes["live"]).nonzero()[0] if noted else live
        if not (queue.recorder or self._bind(record_steps, *results))(row, *results):
            checked_rewards(results[0], len(self.obs))
            require_finite("the observation", results[-1])
        queue.end += len(live)
        queue.action[row : queue.end] = actions
        if noted:
            first = select(more, fresh)
            self.begin(fresh, results[-1][fresh], first.get("next_mask"), first.get("lives"))
            self._note(live, row, select(more, live))

    def _bind(self, kernel: Any, *like: Any) -> Bound:
        queue = self.queue
        own, *kept = map(as_matrix, (self.obs, queue.obs, queue.next_obs))
        queue.recorder = Bound(kernel, self.episodes, own, queue.numbers, *kept, like=(0, *like))
        return queue.recorder

    def _note(self, envs: Any, row: int, columns: Rows) -> None:
        self._show(envs, columns.get("next_mask"))
        if (lives := columns.pop("lives", None)) is not None:
            columns["life_lost"], self.lives[envs] = lives < self.lives[envs], lives
        if self._state_size:
            columns["state"], rows = self._states_before[envs], slice(row, self.queue.end)
            rewards = self.queue.numbers["reward"][rows]
            self.states[envs] += self.task.feedback(self.queue.action[rows], rewards)
        if "opponent_next" in columns and columns["opponent_next"].all():  # a game steps alone
            self.episodes["side"][envs] *= -1
            if self._state_size:
                self.states[envs] = np.roll(self.states[envs], self._state_size, 1)
        if columns or self.queue.optional:
            self.queue.optional.write(row, self.queue.end, columns)

    def _show(self, envs: Any, masks: np.ndarray | None) -> None:
        if masks is not None and self.masks is None:
            self.masks, self.task.has_masks = np.ones((len(self.obs), masks.shape[1]), bool), True
        if self.masks is not None:
            self.masks[envs] = True if masks is None else masks

    def has_reached(self, saved: "Tracker") -> bool:
        """An episode that has neither begun nor taken a step has nothing to compare."""
        known = saved.episodes["live"] | (saved.episodes["length"] > 0)
        same = [(self.episodes[name] == saved.episodes[name])[known].all() for name in _POSITION]
        return all(same) and np.array_equal(self.obs[known], saved.obs[known])

    def state_dict(self) -> dict[str, Any]:
        position = {name: self.episodes[name].copy() for name in _POSITION}
        return {"obs": self.obs.copy(), "states": self.states.copy(), **position}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """For a new tracker. The rest comes from replaying the episodes."""
        for name, own in self.state_dict().items():
            require_like(f"its episodes' {name}", state[name], own.shape, own.dtype)
        self.obs[...], self.states[...], self.episodes["side"] = state["obs"], state["states"], 1
        for name in _POSITION:
            self.episodes[name] = state[name]
