"""Ordinary environments, one or several. Each is seeded once, as Gymnasium asks."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from parl_dqn.env import protocol
from parl_dqn.env.make import is_atari_game
from parl_dqn.env.masks import MaskFinder
from parl_dqn.env.seeding import needs_a_seed_each_time
from parl_dqn.env.streams import Streams
from parl_dqn.env.task import Task
from parl_dqn.memory.record import COLUMNS, Rows
from parl_dqn.sources.env_source import EnvSource
from parl_dqn.sources.recording import Recording
from parl_dqn.sources.tracker import Act, Tracker

# An emulator's stream cannot be saved, and seeding it takes as long as hundreds of steps.
ATARI_STEPS_BETWEEN_SEEDS = 10_000


class PlainSource(EnvSource):
    """A recording holds the latest episode; for an Atari game, all since its latest seed."""

    def __init__(
        self, task: Task, state_size: int, members: Sequence[Any], seed: Any, seed_episodes: bool
    ) -> None:
        super().__init__(task, state_size, len(members), members, seed)
        self._in_parallel = self.envs > 1 and all(hasattr(type(m), "begin_step") for m in members)
        self._steps_between_seeds, self._tried = 0 if seed_episodes else None, False
        if all(map(is_atari_game, members)):
            self._steps_between_seeds, self.most_replayed = ATARI_STEPS_BETWEEN_SEEDS, math.inf
        self._masks = [MaskFinder(member) for member in members]
        self._streams: list[Any] = [None] * self.envs
        self._raw: list[Any] = [None] * self.envs
        self._tracked: Tracker | None = None
        actions = task.actions
        singles = range(0 if actions.branches else actions.count)
        self._sampled = [actions.as_sampled(actions.for_env(index)) for index in singles]
        self._from_info = {name: c for name, c in COLUMNS.items() if c.info}

    def raw_observations(self) -> list[Any]:
        return self._raw

    def play(self, policy: Act) -> None:
        tracker, branched = self.tracker, not self._sampled
        if tracker is not self._tracked:  # an episode has ended, or the tracker is a new one
            for index in (~tracker.episodes["live"]).nonzero()[0].tolist():
                self._begin_episode(index)
            self._tracked = tracker
        actions, self.saw_an_end = tracker.act(policy).tolist(), False
        if self._in_parallel:
            self._begin_steps(enumerate(actions))
        for index, action in enumerate(actions):
            self.recordings[index].add(action if branched else (action,), 1, self.most_replayed)
            self._step(tracker, index, action)

    def _period(self) -> int | None:
        """The steps after which an episode is seeded anew. Finding it out may reset the first."""
        if not self._tried and self._steps_between_seeds is None:
            self._steps_between_seeds = 0 if needs_a_seed_each_time(self.members[0]) else None
        self._tried = True
        return self._steps_between_seeds

    def _begin_episode(self, index: int) -> None:
        recording, period, seed = self.recordings[index], self._period(), None
        if recording.seed is None or (period is not None and recording.steps >= period):
            seed = self.new_seed()
            self.recordings[index] = Recording(seed, self.statistics[index].state_dict())
        elif period is None:
            streams = self._streams[index] = self._streams[index] or Streams(self.members[index])
            statistics = self.statistics[index].state_dict()
            self.recordings[index] = Recording(recording.seed, statistics, streams.snapshot())
        self._reset(self.tracker, index, seed, is_first=recording.seed is None)

    def replay(self, tracker: Tracker) -> Iterator[None]:
        self._period()
        for index, recording in enumerate(self.recordings):
            if recording.seed is None:
                continue
            if recording.streams is not None:
                self._reset(tracker, index, recording.seed, is_first=True)
                self._streams[index].restore(recording.streams)
            self.statistics[index].load_state_dict(recording.statistics)
            seed = recording.seed if recording.streams is None else None
            self._reset(tracker, index, seed, is_first=seed is not None)
        recorded = [self.recorded(recording).tolist() for recording in self.recordings]
        for time in range(max(map(len, recorded))):
            actions = {i: own[time] for i, own in enumerate(recorded) if time < len(own)}
            for index, action in actions.items():
                if not tracker.episodes["live"][index]:
                    self._reset(tracker, index, None)
                self.require_legal(tracker, [index], action)
            if self._in_parallel:
                self._begin_steps(actions.items())
            for index, action in actions.items():
                self._step(tracker, index, action)
            yield

    def _reset(
        self, tracker: Tracker, index: int, seed: int | None, is_first: bool = False
    ) -> None:
        task, env = self.task, self.members[index]
        raw, info = protocol.reset(env, seed)
        if is_first:
            task.require_unchanged(env)
            self._streams[index] = Streams(env)
        self._raw[index], mask = raw, task.actions.mask(self._masks[index].find(raw, info))
        if self.info_log:
            self.info_log.end(index, counts=False)
        tracker.begin(slice(index, index + 1), task.encoder(raw), mask, info.get("lives"))

    def _begin_steps(self, actions: Iterable[tuple[int, int]]) -> None:
        for index, action in actions:
            self.members[index].begin_step(self._sampled[action])

    def _step(self, tracker: Tracker, index: int, action: Any) -> None:
        task = self.task
        own = self._sampled[action] if self._sampled else task.actions.for_env(action)
        raw, reward, terminal, truncated, info = protocol.step(self.members[index], own)
        terminal, self._raw[index] = bool(terminal), raw
        ended = terminal or bool(truncated)
        more = self._more(index, raw, info, terminal) if info or task.masks.beyond_info else {}
        tracker.record(index, action, reward, task.encoder.borrowed(raw), terminal, ended, more)
        if self.has_lives is None:
            self.has_lives = False
        if ended:
            self._tracked, self.saw_an_end = None, True
            if self.info_log:
                self.info_log.end(index, counts=tracker is self.tracker)
            self.tell_of_end(tracker, index, info)

    def _more(self, index: int, raw: Any, info: Any, terminal: bool) -> Rows:
        more = {
            n: np.array([info[c.info]], c.dtype)
            for n, c in self._from_info.items()
            if c.info in info
        }
        if (mask := self._masks[index].find(raw, info, terminal)) is not None:
            more["next_mask"] = self.task.actions.masks([mask])
        if "lives" in info:
            more["lives"], self.has_lives = np.array([info["lives"]]), True
        if self.info_log:
            self.info_log.see(index, info)
        return more
