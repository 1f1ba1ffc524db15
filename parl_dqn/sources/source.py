"""The seam between an agent and whatever makes its transitions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from parl_dqn._common.arrays import require_like
from parl_dqn.env.actions import actions_of
from parl_dqn.env.games import is_game
from parl_dqn.env.make import spaces_of
from parl_dqn.env.masks import MaskFinder
from parl_dqn.env.spaces import ObservationEncoder
from parl_dqn.env.statistics import EnvStatistics
from parl_dqn.memory.transitions import Transitions, blank_steps
from parl_dqn.sources.info_log import InfoLog
from parl_dqn.sources.queue import TransitionQueue

# From observations [N, ...] and masks [N, A], or None, to actions [N] or [N, branches]. A
# recurrent one also gets the states [N, size], and moves them on in place.
Act = Callable[..., np.ndarray]

_CHUNK_STEPS, _CHUNK_BYTES = 256, 2**18  # a chunk should stay in the processor's cache


class Source:
    """Steps under a policy, and yields transitions. A subclass writes `advance`."""

    stepping = "one by one"  # with `envs`, what a checkpoint must have in common with it
    envs = 1
    exact = False  # whether a checkpoint made now would go on as if there had been no stop
    displaced = False  # whether it must `catch_up` before it can step
    broken_off = False  # whether an error has ended its episodes in the middle of a step
    has_lives: bool | None = None  # whether any step has had info["lives"], if that is known
    info_log: InfoLog | None = None
    states: np.ndarray | None = None  # a recurrent policy's, for each environment

    def __init__(self, env: Any, encoder: ObservationEncoder) -> None:
        self.env, self.encoder, self.actions = env, encoder, actions_of(spaces_of(env)[1])
        obs_bytes = math.prod(encoder.shape) * encoder.dtype.itemsize
        self.chunk_steps = max(self.envs, min(_CHUNK_STEPS, _CHUNK_BYTES // obs_bytes))
        self.queue, self.is_game = self.new_queue(), is_game(env)
        self.statistics, self.masks = EnvStatistics(env), MaskFinder(env)

    def new_queue(self) -> TransitionQueue:
        queue = TransitionQueue()
        queue.put(blank_steps(0, self.encoder.shape, self.encoder.dtype, self.actions.shape))
        return queue

    def keep_states(self, size: int) -> None:
        self.states = np.zeros((self.envs, size), np.float32) if size else None

    def act_in_state(
        self, policy: Act, obs: np.ndarray, mask: Any, envs: Any, lengths: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions of those environments, whose episodes are so long, and the states before."""
        assert self.states is not None
        before = np.where(np.equal(lengths, 0)[:, None], np.float32(0), self.states[envs])
        state = before.copy()
        actions = policy(obs, mask, state)
        self.states[envs] = state
        return actions, before

    def states_from(self, state: dict[str, Any]) -> np.ndarray | None:
        """Those in a `state_dict`."""
        if self.states is None:
            return None
        require_like("its model's state", state["states"], self.states.shape, self.states.dtype)
        return np.array(state["states"])

    def step(self, policy: Act, limit: int) -> int:
        """Readies at most `limit` more transitions for `take`, and counts them. It may be none."""
        if not len(self.queue):
            self.advance(policy)
        return self.queue.release(limit)

    def take(self) -> Transitions:
        return self.queue.take()

    def advance(self, policy: Any) -> None:
        """Puts transitions in the queue, or else returns soon, so that a run can be stopped."""
        raise NotImplementedError

    def catch_up(self) -> None:
        """Does a moment's work toward where a checkpoint left it."""

    def lend(self, env: Any) -> None:
        """Somebody else is about to step `env`, which may be one of its own."""

    def stand_by(self) -> None:
        """Until `take_over`, other code runs, which may step its environments."""

    def take_over(self) -> None:
        pass

    def state_dict(self) -> dict[str, Any] | None:
        return None

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        """Replaces attributes and alters none in place, so that it can be tried on a copy."""

    def __enter__(self) -> None:
        """Processes that it needs last until the outermost block ends."""

    def __exit__(self, *error: object) -> None:
        pass
