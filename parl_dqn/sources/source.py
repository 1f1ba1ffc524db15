"""The seam between an agent and whatever makes its steps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from parl_dqn.env.task import Task
from parl_dqn.memory.queue import StepQueue
from parl_dqn.sources.info_log import InfoLog
from parl_dqn.sources.tracker import Act, Tracker

_CHUNK_STEPS, _CHUNK_BYTES = 256, 2**18  # a chunk should stay in the processor's cache


class Source:
    """Steps under a policy, into `queue`. A subclass writes `advance`."""

    stepping = "one by one"  # with `envs`, what a checkpoint must have in common with it
    exact = False  # whether a checkpoint made now would go on as if there had been no stop
    needs_replay = False  # whether it must `catch_up` before it can step
    broken_off = False  # whether an error has ended its episodes in the middle of a step
    saw_an_end = True  # whether an episode may have ended in the latest `advance`
    has_lives: bool | None = None  # whether any step has had info["lives"], if that is known
    frames_window = 0  # among how many of the latest frames a shared one may lie, at the least
    info_log: InfoLog | None = None
    on_episode: Callable[[float, dict[str, Any]], Any] | None = None  # gets its score and last info

    def __init__(self, task: Task, state_size: int, envs: int = 1) -> None:
        self.task, self.state_size, self.envs = task, state_size, envs
        self.queue = self.new_queue()
        self.tracker = Tracker(task, self.queue, state_size)
        self.chunk_steps = max(envs, min(_CHUNK_STEPS, _CHUNK_BYTES // self.tracker.obs[0].nbytes))

    def new_queue(self) -> StepQueue:
        encoder = self.task.encoder
        return StepQueue(self.envs, np.zeros(encoder.shape, encoder.dtype), self.task.actions.shape)

    def step(self, policy: Act, limit: int) -> int:
        """Counts at most `limit` more rows of the queue, and says how many. It may be none."""
        queue = self.queue
        if queue.counted == queue.end:
            self.advance(policy)
        count = queue.end - queue.counted
        if count > limit:
            count = limit
        queue.counted += count
        return count

    def advance(self, policy: Any) -> None:
        """Puts steps in the queue, or else returns soon, so that a run can be stopped."""
        raise NotImplementedError

    def tell_of_end(self, tracker: Tracker, env: int, info: Any) -> None:
        """At once, so that the next action can depend on it. A replay has another tracker."""
        if self.on_episode and tracker is self.tracker:
            self.on_episode(float(tracker.episodes["score"][env]), dict(info))

    def catch_up(self) -> None:
        """Does a moment's work toward where a checkpoint left it."""

    def mark_shared(self, env: Any) -> None:
        """Somebody else is about to step `env`, which may be one of its own."""

    def state_dict(self) -> dict[str, Any]:
        return {"queue": self.queue.state_dict(), "episodes": self.tracker.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Replaces attributes and alters none in place, so that it can be tried on a copy."""
        self.queue, self.saw_an_end = self.new_queue(), True
        self.tracker = Tracker(self.task, self.queue, self.state_size)
        if state:  # it has none if it was saved with actors, or offline
            self.queue.load_state_dict(state["queue"])
            self.tracker.load_state_dict(state["episodes"])

    def __enter__(self) -> None:
        """Processes that it needs last until the outermost block ends."""

    def __exit__(self, *error: object) -> None:
        pass
