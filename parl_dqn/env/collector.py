"""Stepping environments, and bringing them back to where a checkpoint left them.

An environment cannot be saved, so its seed and actions are, and are played again.
"""

import warnings
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn.env.spaces import ObservationEncoder

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class Step(NamedTuple):
    """One transition of one lane, encoded. Actions count from 0."""

    lane: int
    first: bool  # of its episode
    obs: np.ndarray
    action: int
    reward: float
    next_obs: np.ndarray
    terminated: bool
    truncated: bool
    next_mask: np.ndarray | None
    life_lost: bool


@dataclass(slots=True)
class Lane:
    """Where one environment stands. `obs` is None between episodes."""

    obs: Any = None
    raw_obs: Any = None
    mask: np.ndarray | None = None
    lives: int = 0
    length: int = 0
    score: float = 0.0


Policy = Callable[[list[Lane]], Sequence[int]]


def checked_mask(mask: Any, action_count: int) -> np.ndarray | None:
    if mask is None:
        return None
    mask = np.array(mask, bool)
    if mask.shape != (action_count,):
        raise InputError(f"the action mask has shape {mask.shape}, not ({action_count},)")
    return mask


def checked_reward(reward: Any) -> float:
    if type(reward) is not float:
        number = np.asarray(reward)
        if number.size != 1 or number.dtype.kind not in "biuf":
            raise InputError(f"the reward must be one number, not {reward!r}")
        reward = float(number.item())
    if not abs(reward) <= _LARGEST_FLOAT32:
        raise InputError(f"the reward is {reward}; a NaN or an infinite value cannot be learnt")
    return reward


class Collector:
    """Hands out transitions one at a time, so a run can stop between those of one vector step."""

    def __init__(
        self, count: int, encode: ObservationEncoder, actions: tuple[int, int], seed: Any
    ) -> None:
        self.lanes = [Lane() for _ in range(count)]
        self.disturbed = False  # whether the environments are somewhere else than the lanes say
        self._encode = encode
        self._action_count, self._first_action = actions
        self._rng = np.random.default_rng(seed)
        self._ready: deque[Step] = deque()
        self._tapes: list[Tape] = []

    def next_step(self, policy: Policy) -> Step:
        while not self._ready:
            try:
                self._step_all(policy)
            except BaseException:
                self._abandon_episodes()  # no telling how far the environments got
                raise
        return self._ready.popleft()

    def catch_up(self) -> None:
        if not self.disturbed:
            return
        saved, self.lanes = self.lanes, [Lane() for _ in self.lanes]
        try:
            self._replay()
            repeated = all(map(_same_place, saved, self.lanes))
        except Exception:  # on another course, it may refuse the old actions
            repeated = False
        except BaseException:
            self.lanes = saved
            raise
        self.disturbed = False
        if not repeated:
            warnings.warn(
                "the environment did not repeat itself from its seed and actions, so training "
                "goes on from a new episode and will differ from an unbroken run",
                stacklevel=3,
            )
            self._abandon_episodes()

    def state_dict(self) -> dict[str, Any]:
        return {
            "rng": self._rng.bit_generator.state,
            "lanes": [{"obs": a.obs, "length": a.length, "score": a.score} for a in self.lanes],
            "ready": [step._asdict() for step in self._ready],
            "tapes": [{"seed": t.seed, "actions": np.array(t.actions)} for t in self._tapes],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Replaces attributes and alters none in place, so a caller can put the old ones back."""
        if len(state["lanes"]) != len(self.lanes) or len(state["tapes"]) != len(self._tapes):
            raise InputError("its episodes do not match its number of environments")
        for tape in state["tapes"]:
            if ((tape["actions"] < 0) | (tape["actions"] >= self._action_count)).any():
                raise InputError("its episodes hold actions that the environment does not have")
        self._rng = np.random.default_rng()
        self._rng.bit_generator.state = state["rng"]
        self.lanes = [Lane(**lane) for lane in state["lanes"]]
        self._ready = deque(Step(**step) for step in state["ready"])
        self._tapes = [Tape(t["seed"], array("i", t["actions"].tolist())) for t in state["tapes"]]
        self.disturbed = True

    def _step_all(self, policy: Policy) -> None:
        raise NotImplementedError

    def _replay(self) -> None:
        raise NotImplementedError

    def _require_legal(self, index: int, action: int) -> None:
        """For a replay: an illegal action could end a worker process, not just raise."""
        mask = self.lanes[index].mask
        if mask is not None and not mask[action]:
            raise InputError(f"action {action} is no longer legal")

    def _abandon_episodes(self) -> None:
        self.lanes = [Lane() for _ in self.lanes]
        self._tapes = [Tape(None, array("i")) for _ in self._tapes]

    def _new_tape(self) -> "Tape":
        return Tape(int(self._rng.integers(2**31 - 2**16)), array("i"))

    def _begin(self, index: int, obs: Any, info: dict[str, Any]) -> None:
        mask = checked_mask(info.get("action_mask"), self._action_count)
        self.lanes[index] = Lane(self._encode(obs), obs, mask, info.get("lives", 0))

    def _advance(self, index: int, action: int, result: Sequence[Any]) -> Step:
        obs, reward, terminated, truncated, info = result
        lane = self.lanes[index]
        lives, mask = info.get("lives", lane.lives), info.get("action_mask")
        step = Step(
            index,
            lane.length == 0,
            lane.obs,
            action,
            checked_reward(reward),
            self._encode(obs),
            bool(terminated),
            bool(truncated),
            None if mask is None else checked_mask(mask, self._action_count),
            bool(lives < lane.lives),
        )
        if terminated or truncated:
            self.lanes[index] = Lane()
        else:
            lane.obs, lane.raw_obs, lane.mask, lane.lives = (
                step.next_obs,
                obs,
                step.next_mask,
                lives,
            )
            lane.length += 1
            lane.score += step.reward
        return step


class Tape(NamedTuple):
    """A seeded reset and every action since. The seed is None before the reset."""

    seed: int | None
    actions: array


class PlainCollector(Collector):
    """Drives ordinary environments. Each episode has a seed, so only the last one is replayed."""

    def __init__(self, envs: Sequence[Any], *args: Any) -> None:
        super().__init__(len(envs), *args)
        self._envs = envs
        self._tapes = [Tape(None, array("i")) for _ in envs]

    def _step_all(self, policy: Policy) -> None:
        for index, lane in enumerate(self.lanes):
            if lane.obs is None:
                self._tapes[index] = self._new_tape()
                self._begin(index, *self._envs[index].reset(seed=self._tapes[index].seed))
        for index, action in enumerate(policy(self.lanes)):
            step = self._advance(index, action, self._envs[index].step(action + self._first_action))
            self._ready.append(step)
            if step.terminated or step.truncated:
                self._tapes[index] = Tape(None, array("i"))
            else:
                self._tapes[index].actions.append(action)

    def _replay(self) -> None:
        for index, (env, tape) in enumerate(zip(self._envs, self._tapes)):
            if tape.seed is not None:
                self._begin(index, *env.reset(seed=tape.seed))
            for action in tape.actions:
                if self.lanes[index].obs is not None:
                    self._require_legal(index, action)
                    self._advance(index, action, env.step(action + self._first_action))


def _same_place(saved: Lane, replayed: Lane) -> bool:
    same_totals = (saved.length, saved.score) == (replayed.length, replayed.score)
    return same_totals and np.array_equal(saved.obs, replayed.obs)
