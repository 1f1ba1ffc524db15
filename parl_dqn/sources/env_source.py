"""Environments in this process, and bringing them back to where a checkpoint left them.

An environment cannot be saved, so its random streams and its actions are, and are replayed.
"""

import time
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn.env.layers import layers_of
from parl_dqn.env.statistics import EnvStatistics
from parl_dqn.env.streams import global_streams, restore_global_streams
from parl_dqn.env.task import Task
from parl_dqn.sources.leftovers import fingerprints
from parl_dqn.sources.recording import MOST_REPLAYED_STEPS, Recording
from parl_dqn.sources.source import Source
from parl_dqn.sources.tracker import Act, Tracker
from parl_dqn.sources.tripwire import Tripwire

_SECONDS_OF_REPLAY = 0.1  # between chances to stop


class EnvSource(Source):
    """A subclass steps the environments, and keeps `recordings` as it goes: one for each member."""

    most_replayed: float = MOST_REPLAYED_STEPS

    def __init__(
        self, task: Task, state_size: int, envs: int, members: Sequence[Any], seed: Any
    ) -> None:
        super().__init__(task, state_size, envs)
        self.env, self.members, self._rng = task.env, members, np.random.default_rng(seed)
        self.statistics = [EnvStatistics(member) for member in members]
        self.recordings = [Recording() for _ in members]
        self._tripwire = Tripwire(
            [x for x in layers_of(self.env) if getattr(x, "unwrapped", x) is x]
        )
        self._behind, self._advice = False, ""
        self._fingerprints: list[dict[str, int]] = []  # while it is behind
        self._compares = False  # whether those are from another process
        self._replaying: tuple[Iterator[None], Tracker, dict[str, Any]] | None = None

    def play(self, policy: Act) -> None:
        """One step of every environment, into `tracker`."""
        raise NotImplementedError

    def replay(self, tracker: Tracker) -> Iterator[None]:
        """Plays the recordings into another tracker, a step at a time."""
        raise NotImplementedError

    def raw_observations(self) -> list[Any]:
        """Those that the policy is being asked about, as the environments gave them."""
        raise NotImplementedError

    @property
    def exact(self) -> bool:  # type: ignore[override]
        return all(recording.actions is not None for recording in self.recordings)

    @property
    def needs_replay(self) -> bool:  # type: ignore[override]
        return self._behind or self._tripwire.tripped

    def new_seed(self) -> int:
        return int(self._rng.integers(2**31 - 2**16))

    def recorded(self, recording: Recording) -> np.ndarray:
        return np.array(recording.actions or (), np.int64).reshape(-1, *self.task.actions.shape)

    def require_legal(self, tracker: Tracker, envs: Any, actions: Any) -> None:
        """For a replay: an illegal action could end a worker process, not just raise."""
        if tracker.masks is not None and not self.task.actions.allows(tracker.masks[envs], actions):
            raise InputError("a recorded action is no longer legal")

    def advance(self, policy: Act) -> None:
        tripwire = self._tripwire
        if not tripwire.armed:
            tripwire.arm()
        tripwire.own_turn = True
        try:
            self.play(policy)
        except BaseException:
            self.broken_off = True
            self._start_over()  # no telling how far the environments got
            raise
        finally:
            tripwire.own_turn = False

    def _start_over(self) -> None:
        """Forgets the episodes under way."""
        self.tracker = Tracker(self.task, self.queue, self.state_size)
        self.recordings = [Recording() for _ in self.members]

    def mark_shared(self, env: Any) -> None:
        if any(env.unwrapped is layer for layer in layers_of(self.env)):
            if not self.needs_replay:  # for a checkpoint, if one is made before it has caught up
                self._fingerprints, self._compares = [*map(fingerprints, self.members)], False
            self._behind, self._replaying = True, None
            self._advice = "; to avoid that, evaluate on another one, as with eval_env"

    def catch_up(self) -> None:
        cause = f"the environment's last reset is more than {self.most_replayed:,} steps back"
        if self.exact:
            cause = "the environment did not repeat itself from its random numbers and actions"
            try:
                if (tracker := self._replay_a_while()) is None:
                    return
                if tracker.has_reached(self.tracker):
                    tracker.write_into(self.queue)
                    tracker.states, self.tracker, cause = self.tracker.states, tracker, ""
            except Exception:  # on another course, it may refuse the old actions
                pass
        self._tripwire.arm()
        self._behind, before, self._fingerprints = False, self._fingerprints, []
        if not cause and self._compares and (names := self._leftovers(before)):
            warnings.warn(
                f"{', '.join(names[:4])} came back with other values, so training may differ from "
                "an unbroken run; to save them, give the class state_dict and load_state_dict",
                stacklevel=1,
            )
        if cause:
            cure = "; state_dict or seed_episodes may mend that" * self.exact
            self._start_over()
            warnings.warn(
                f"{cause}, so training goes on from a new episode and will differ from an "
                f"unbroken run{self._advice or cure}",
                stacklevel=1,
            )

    def _replay_a_while(self) -> Tracker | None:
        """None until it is done. After an error, Ctrl-C or a stranger's step, it begins again."""
        unfinished, self._replaying = None if self._tripwire.tripped else self._replaying, None
        statistics, deadline = self.task.statistics, time.perf_counter() + _SECONDS_OF_REPLAY
        present, self._behind = statistics.state_dict(), True
        self._tripwire.arm()
        self._tripwire.own_turn = True
        try:  # outside a replay, the wrappers always have the present statistics
            if unfinished is None:
                tracker = Tracker(self.task, self.new_queue(), self.state_size)
                unfinished = self.replay(tracker), tracker, {}
            steps, tracker, replayed = unfinished
            statistics.load_state_dict(replayed)
            restore_global_streams(replayed)  # the caller keeps them from leaving a trace
            for _ in steps:
                tracker.queue.end = 0
                if time.perf_counter() > deadline:
                    self._replaying = steps, tracker, statistics.state_dict() | global_streams()
                    return None
            return tracker
        finally:
            self._tripwire.own_turn = False
            statistics.load_state_dict(present)

    def _leftovers(self, before: list[dict[str, int]]) -> list[str]:
        names = set()
        for then, member, recording in zip(before, self.members, self.recordings):
            now = fingerprints(member)
            names |= {name for name in then if recording.steps and then[name] != now.get(name)}
        return sorted(names)

    def state_dict(self) -> dict[str, Any]:
        # If it has been played by hand, its attributes say nothing.
        prints = self._fingerprints if self.needs_replay else [*map(fingerprints, self.members)]
        return super().state_dict() | {
            "rng": self._rng.bit_generator.state,
            "recordings": [*map(Recording.state_dict, self.recordings)],
            "fingerprints": prints,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._behind, self._replaying = True, None
        if not state:
            self._start_over()
            return
        recordings = [*map(Recording.from_state_dict, state["recordings"])]
        if len(recordings) != len(self.members):
            raise InputError("its episodes do not match its number of environments")
        if not all(self.task.actions.in_range(self.recorded(r)).all() for r in recordings):
            raise InputError("its episodes hold actions that the environment does not have")
        self.recordings, self._rng = recordings, np.random.default_rng()
        self._rng.bit_generator.state = state["rng"]
        self._fingerprints, self._compares = state["fingerprints"], True
