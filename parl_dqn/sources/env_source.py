"""Environments in this process, and bringing them back to where a checkpoint left them.

An environment cannot be saved, so its seed and actions are, and are replayed.
"""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn.env.layers import layers_of
from parl_dqn.env.spaces import ObservationEncoder
from parl_dqn.env.statistics import EnvStatistics
from parl_dqn.memory.transitions import Transitions
from parl_dqn.sources.leftovers import fingerprints
from parl_dqn.sources.recording import MOST_REPLAYED_STEPS, Recording
from parl_dqn.sources.source import Act, Source
from parl_dqn.sources.tripwire import Tripwire

_SECONDS_OF_REPLAY = 0.1  # between chances to stop

Position = dict[str, Any]  # an episode's obs, length and score; obs is None between episodes


class EnvSource(Source):
    """A subclass steps the environments, and keeps `recordings` as it goes: one for each member."""

    recordings: list[Recording]
    most_replayed: float = MOST_REPLAYED_STEPS

    def __init__(
        self, env: Any, members: Sequence[Any], encoder: ObservationEncoder, seed: Any
    ) -> None:
        super().__init__(env, encoder)
        self.members, self._fingerprints = members, list[dict[str, int]]()
        self.finished = [Recording() for _ in members]  # the episodes before those of `recordings`
        self._members_statistics = [EnvStatistics(member) for member in members]
        self._advice, self._compares = "", False
        self._replayed_statistics: dict[str, Any] = {}
        self._tripwire = Tripwire([x for x in layers_of(env) if getattr(x, "unwrapped", x) is x])
        self._rng = np.random.default_rng(seed)
        self._saved: list[Position] = []
        self._replaying: Iterator[None] | None = None
        self.start_over()

    def play(self, policy: Act) -> None:
        """One step of every environment, into the queue."""
        raise NotImplementedError

    def replay(self) -> Iterator[None]:
        """Plays the recordings from their seeds, a step at a time."""
        raise NotImplementedError

    def start_over(self) -> None:
        """Forgets the episodes under way, and their recordings."""
        raise NotImplementedError

    def positions(self) -> list[Position]:
        raise NotImplementedError

    def raw_observations(self) -> list[Any]:
        """Those that the policy is being asked about, as the environments gave them."""
        raise NotImplementedError

    @property
    def exact(self) -> bool:  # type: ignore[override]
        return all(r.seed is not None or not r.steps for r in self.recordings)

    def new_recording(self, member: int) -> Recording:
        seed = int(self._rng.integers(2**31 - 2**16))
        return Recording(seed, statistics=self._members_statistics[member].state_dict())

    def recorded(self, numbers: Any) -> np.ndarray:
        """A recording's numbers, as actions."""
        return np.array(numbers, np.int64).reshape(-1, *self.actions.shape)

    def require_legal(self, mask: np.ndarray | None, actions: Any) -> None:
        """For a replay: an illegal action could end a worker process, not just raise."""
        if mask is not None and not self.actions.allows(mask, actions):
            raise InputError("a recorded action is no longer legal")

    def advance(self, policy: Act) -> None:
        try:
            self.play(policy)
        except BaseException:
            self.broken_off = True
            self.start_over()  # no telling how far the environments got
            raise

    def lend(self, env: Any) -> None:
        if any(env.unwrapped is layer for layer in layers_of(self.env)):
            self.take_over()
            if not self.displaced:  # for a checkpoint, if one is made before it has caught up
                self._fingerprints, self._compares = [*map(fingerprints, self.members)], False
            self._displace()
            self._advice = "; to avoid that, evaluate on another one, as with eval_env"

    def stand_by(self) -> None:
        self._tripwire.arm()

    def take_over(self) -> None:
        if self._tripwire.disarm():
            self._displace()

    def _displace(self) -> None:
        self._saved = self._saved if self.displaced else self.positions()
        self.displaced, self._replaying = True, None

    def catch_up(self) -> None:
        cause = f"the environment's last seed is more than {self.most_replayed:,} steps back"
        if self.exact:
            cause = "the environment did not repeat itself from its seed and actions"
            try:
                if not self._replay_a_while():
                    return
                if all(map(_same_position, self._saved, self.positions())):
                    cause = ""
            except Exception:  # on another course, it may refuse the old actions
                pass
        self.displaced, before, self._fingerprints = False, self._fingerprints, []
        if not cause and self._compares and before and (names := self._leftovers(before)):
            warnings.warn(
                f"{', '.join(names[:4])} came back with other values, so training may differ from "
                "an unbroken run; to save them, give the class state_dict and load_state_dict",
                stacklevel=1,
            )
        if cause:
            self.start_over()
            warnings.warn(
                f"{cause}, so training goes on from a new episode and will differ from an "
                f"unbroken run{self._advice}",
                stacklevel=1,
            )

    def state_dict(self) -> dict[str, Any]:
        self.take_over()  # if it has been played by hand, its attributes say nothing
        self.stand_by()
        return {
            "rng": self._rng.bit_generator.state,
            "episodes": self._saved if self.displaced else self.positions(),
            "recordings": [*map(Recording.state_dict, self.recordings)],
            "queue": self.queue.state_dict(),
            **({} if self.states is None else {"states": self.states.copy()}),
        } | self._checks()

    def _checks(self) -> dict[str, Any]:
        """What shows whether a resume has all the state of environments that users wrote."""
        prints = self._fingerprints if self.displaced else [*map(fingerprints, self.members)]
        if not any(prints):
            return {}
        return {"fingerprints": prints, "finished": [*map(Recording.state_dict, self.finished)]}

    def _leftovers(self, before: list[dict[str, int]]) -> list[str]:
        names = set()
        for then, member, *recordings in zip(before, self.members, self.recordings, self.finished):
            if any(recording.seed is not None for recording in recordings):
                now = fingerprints(member)
                names |= {name for name in then if then[name] != now.get(name)}
        return sorted(names)

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        self.queue, self.displaced, self._replaying = self.new_queue(), False, None
        if state is None:  # it was saved with actors
            self.start_over()
            return
        recordings, envs = state["recordings"], state["queue"].get("env", np.zeros(0))
        same = len(state["episodes"]) == self.envs and len(recordings) == len(self.recordings)
        if not same or ((envs < 0) | (envs >= self.envs)).any():
            raise InputError("its episodes do not match its number of environments")
        if not all(self.actions.in_range(self.recorded(r["actions"])).all() for r in recordings):
            raise InputError("its episodes hold actions that the environment does not have")
        self.states = self.states_from(state)
        if state["queue"]:
            self.queue.put(Transitions(**state["queue"]))
        self._rng = np.random.default_rng()
        self._rng.bit_generator.state = state["rng"]
        self.recordings = [*map(Recording.from_state_dict, recordings)]
        self.finished = [*map(Recording.from_state_dict, state.get("finished", ()))] or [
            Recording() for _ in recordings
        ]
        self._fingerprints, self._compares = state.get("fingerprints", []), True
        self._saved, self.displaced = state["episodes"], True

    def _replay_all(self) -> Iterator[None]:
        for index, statistics in enumerate(self._members_statistics):
            statistics.load_state_dict(self.recordings[index].statistics)
            last = self.finished[index]
            if (
                self._compares
                and self._fingerprints
                and not self.recordings[index].steps
                and last.seed is not None
            ):
                statistics.load_state_dict(last.statistics)
                yield from self._replay_to_compare(self.members[index], last)
        yield from self.replay()

    def _replay_to_compare(self, env: Any, episode: Recording) -> Iterator[None]:
        """Between episodes nothing needs a replay, but the attributes are to be compared."""
        with suppress(Exception):  # on another course it may refuse the actions, and then differs
            env.reset(seed=episode.seed)
            for action in self.recorded(episode.actions).tolist():
                if any(env.step(self.actions.for_env(action))[2:4]):
                    break
                yield

    def _replay_a_while(self) -> bool:
        """Whether it is done. After an error or Ctrl-C, it would begin again."""
        replaying, self._replaying = self._replaying, None
        deadline, present = time.perf_counter() + _SECONDS_OF_REPLAY, self.statistics.state_dict()
        try:  # outside a replay, the wrappers always have the present statistics
            if replaying is None:
                replaying = self._replay_all()
            else:
                self.statistics.load_state_dict(self._replayed_statistics)
            for _ in replaying:
                if time.perf_counter() > deadline:
                    self._replaying = replaying
                    self._replayed_statistics = self.statistics.state_dict()
                    return False
            return True
        finally:
            self.statistics.load_state_dict(present)


def _same_position(saved: Position, now: Position) -> bool:
    return all(np.array_equal(saved[key], now[key]) for key in ("obs", "length", "score"))
