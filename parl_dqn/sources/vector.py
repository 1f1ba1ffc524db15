"""A Gymnasium vector environment, in each of its autoreset modes."""

from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import iterate

from parl_dqn._common.arrays import require_finite
from parl_dqn._common.info_keys import ACTION_MASK
from parl_dqn.env.make import is_atari_vector
from parl_dqn.env.task import Task
from parl_dqn.memory.checks import as_column
from parl_dqn.memory.record import COLUMNS, Rows, select
from parl_dqn.sources.env_source import EnvSource
from parl_dqn.sources.infos import entries, final_infos, final_obs, info_of
from parl_dqn.sources.plain import PlainSource
from parl_dqn.sources.recording import MOST_REPLAYED_AT_ONCE, Recording
from parl_dqn.sources.tracker import Act, Tracker


def source_for(task: Task, state_size: int, seed: Any, seed_episodes: bool) -> EnvSource:
    env = task.env
    if isinstance(env, VectorEnv) and type(env) is not SyncVectorEnv:
        return VectorSource(task, state_size, seed)
    # A SyncVectorEnv is only a loop over its environments, which are quicker to replay one by one.
    members = env.envs if isinstance(env, SyncVectorEnv) else [env]
    return PlainSource(task, state_size, members, seed, seed_episodes)


class VectorSource(EnvSource):
    """It resets by itself, so a resume replays everything since the first reset."""

    stepping = "together"

    def __init__(self, task: Task, state_size: int, seed: Any) -> None:
        env = task.env
        super().__init__(task, state_size, env.num_envs, [env], seed)
        # The attribute first: vector environments can share one metadata dict.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        native = getattr(env.spec, "kwargs", {}).get("vectorization_mode") == "vector_entry_point"
        if native and not is_atari_vector(env):
            self.most_replayed = MOST_REPLAYED_AT_ONCE

    def raw_observations(self) -> list[Any]:
        each = iterate(self.env.observation_space, self._raw)
        return [obs for obs, live in zip(each, self.tracker.episodes["live"]) if live]

    def play(self, policy: Act) -> None:
        tracker = self.tracker
        if self.recordings[0].seed is None:
            self.recordings = [Recording(self.new_seed(), self.statistics[0].state_dict())]
            self._reset(tracker)
        (live,) = tracker.episodes["live"].nonzero()  # the others are reset by this step
        if len(live) == self.envs:
            actions = tracker.act(policy)
        else:
            actions = np.zeros((self.envs, *self.task.actions.shape), np.int64)
            if len(live):
                actions[live] = tracker.act(policy, live)
        taken = array("i", actions.astype(np.intc).tobytes())
        self.recordings[0].add(taken, len(live), self.most_replayed)
        self._step(tracker, live, actions)

    def replay(self, tracker: Tracker) -> Iterator[None]:
        if self.recordings[0].seed is not None:
            self.statistics[0].load_state_dict(self.recordings[0].statistics)
            self._reset(tracker)
        recorded = self.recorded(self.recordings[0])
        for actions in recorded.reshape(-1, self.envs, *self.task.actions.shape):
            (live,) = tracker.episodes["live"].nonzero()
            self.require_legal(tracker, live, actions[live])
            self._step(tracker, live, actions)
            yield

    def _reset(self, tracker: Tracker) -> None:
        self._raw, infos = self.env.reset(seed=self.recordings[0].seed)
        self.task.require_unchanged(self.env)
        self._begin(tracker, np.arange(self.envs), *self._shown(tracker, infos))
        if self.info_log:
            self.info_log.forget()

    def _step(self, tracker: Tracker, live: np.ndarray, actions: np.ndarray) -> None:
        count, task = self.envs, self.task
        own = task.actions.for_env(actions)
        own = own if task.actions.branches else own.astype(task.actions.space.dtype, copy=False)
        self._raw, reward, terminal, truncated, infos = self.env.step(own)
        obs, more = next_obs, next_more = self._shown(tracker, infos)
        terminal = as_column("terminated", terminal, count).astype(bool)
        ended = terminal | as_column("truncated", truncated, count).astype(bool, copy=False)
        if self.info_log:
            self._log(infos, tracker.episodes["live"], ended, counts=tracker is self.tracker)
        if self._mode is AutoresetMode.SAME_STEP and ended.any():
            next_obs, next_more = self._with_finals(tracker, obs, more, infos, ended)
        reward = as_column("the reward", reward, count).astype(float)
        stepped = actions if len(live) == count else actions[live]
        tracker.record_all(live, stepped, (reward, terminal, ended, next_obs), next_more)
        for row in live[ended[live]].tolist() if self.on_episode else ():
            self.tell_of_end(tracker, row, info_of(final_infos(infos), row))
        if self._mode is not AutoresetMode.NEXT_STEP and ended.any():
            if self._mode is AutoresetMode.DISABLED:
                self._raw, infos = self.env.reset(options={"reset_mask": ended.copy()})
                obs, more = self._shown(tracker, infos)
            self._begin(tracker, ended.nonzero()[0], obs, more)

    def _begin(self, tracker: Tracker, envs: np.ndarray, obs: np.ndarray, more: Rows) -> None:
        require_finite("the observation", obs)
        more = select(more, envs)
        tracker.begin(envs, obs.take(envs, 0), more.get("next_mask"), more.get("lives"))

    def _log(self, infos: Any, live: np.ndarray, ended: np.ndarray, counts: bool) -> None:
        assert self.info_log is not None
        self.info_log.see_all(infos, live > ended)
        self.info_log.see_all(final_infos(infos), live & ended)
        for row in (live & ended).nonzero()[0]:
            self.info_log.end(row, counts)

    def _with_finals(
        self, tracker: Tracker, obs: np.ndarray, more: Rows, infos: Any, ended: np.ndarray
    ) -> tuple[np.ndarray, Rows]:
        """Where an episode has ended, `obs` and `infos` are already those of the next."""
        task, obs, final = self.task, obs.copy(), self._read(tracker, final_infos(infos))
        finals = [final_obs(infos, row) for row in ended.nonzero()[0].tolist()]
        obs[ended] = [*map(task.encoder, finals)]
        if "next_mask" not in final and task.masks.in_observation(finals[0]) is not None:
            final["next_mask"] = self._blank(tracker, "next_mask")
            final["next_mask"][ended] = task.actions.masks(
                [*map(task.masks.in_observation, finals)]
            )
        joined = {name: more.get(name, self._blank(tracker, name)).copy() for name in more | final}
        for name, column in joined.items():
            column[ended] = final.get(name, self._blank(tracker, name))[ended]
        return obs, joined

    def _shown(self, tracker: Tracker, infos: Any) -> tuple[np.ndarray, Rows]:
        task, more = self.task, self._read(tracker, infos) if infos else {}
        if task.masks.beyond_info and "next_mask" not in more:
            more["next_mask"] = task.actions.masks(task.masks.find_all(self._raw))
        self.has_lives = self.has_lives or "lives" in more
        return task.encoder.batch(self._raw, self.env), more

    def _read(self, tracker: Tracker, infos: Any) -> Rows:
        keys = {name: column.info for name, column in COLUMNS.items() if column.info}
        more = {}
        for name, key in (keys | {"next_mask": ACTION_MASK, "lives": "lives"}).items():
            found = entries(infos, key)
            if found and len(found[1]) and (name != "next_mask" or self.task.masks.in_info(found)):
                more[name] = column = self._blank(tracker, name)
                column[found[0]] = (
                    self.task.actions.masks(found[1]) if key == ACTION_MASK else found[1]
                )
        return more

    def _blank(self, tracker: Tracker, name: str) -> np.ndarray:
        """For the environments whose `info` lacks it."""
        if name == "lives":
            return tracker.lives.copy()
        shape = (self.envs, self.task.actions.count) if name == "next_mask" else self.envs
        return np.full(shape, COLUMNS[name].default, COLUMNS[name].dtype)
