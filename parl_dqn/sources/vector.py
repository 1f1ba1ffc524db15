"""A Gymnasium vector environment, in each of its autoreset modes."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import iterate

from parl_dqn.env.make import is_atari_vector
from parl_dqn.env.masks import KEY
from parl_dqn.env.spaces import ObservationEncoder
from parl_dqn.memory.checks import checked_rewards
from parl_dqn.memory.transitions import Transitions
from parl_dqn.sources.env_source import EnvSource, Position
from parl_dqn.sources.infos import entries, final_infos, final_obs
from parl_dqn.sources.plain import PlainSource
from parl_dqn.sources.recording import MOST_REPLAYED_AT_ONCE, Recording
from parl_dqn.sources.source import Act


def source_for(env: Any, encoder: ObservationEncoder, seed: Any) -> EnvSource:
    if type(env) is SyncVectorEnv:  # only a loop over its environments, which we can seed ourselves
        return PlainSource(env, env.envs, encoder, seed)
    if isinstance(env, VectorEnv):
        return VectorSource(env, encoder, seed)
    return PlainSource(env, [env], encoder, seed)


class _Seen(NamedTuple):
    """What the environments show, [N, ...]."""

    obs: np.ndarray
    mask: np.ndarray | None
    lives: np.ndarray

    def overlaid(self, other: "_Seen", rows: np.ndarray) -> "_Seen":
        columns = []
        for own, new in zip(self, other):
            if own is not None or new is not None:
                own = np.ones_like(new) if own is None else own.copy()
                own[rows] = True if new is None else new[rows]
            columns.append(own)
        return _Seen(*columns)  # type: ignore[arg-type]


class VectorSource(EnvSource):
    """It resets by itself and unseeded, so a resume replays everything since the first reset."""

    stepping = "together"

    def __init__(self, env: VectorEnv, encoder: ObservationEncoder, seed: Any) -> None:
        self.envs = env.num_envs
        self._indices, self._ones = np.arange(self.envs), np.ones(self.envs, np.int64)
        # The attribute first: vector environments can share one metadata dict.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        if is_atari_vector(env) and getattr(env.spec, "kwargs", {}).get("reward_clipping", True):
            warnings.warn(
                "ale-py's vector environment clips rewards unless it is made with "
                "reward_clipping=False, and the scores reported are then not the game's own",
                stacklevel=1,
            )
        native = getattr(env.spec, "kwargs", {}).get("vectorization_mode") == "vector_entry_point"
        if native and not is_atari_vector(env):
            self.most_replayed = MOST_REPLAYED_AT_ONCE
        super().__init__(env, [env], encoder, seed)

    def start_over(self) -> None:
        self.recordings = [Recording()]
        self._forget_episodes()

    def _forget_episodes(self) -> None:
        self._live = np.zeros(self.envs, bool)  # the others are reset by the next step
        self._length, self._score = np.zeros(self.envs, np.int64), np.zeros(self.envs)

    def positions(self) -> list[Position]:
        return [
            {"obs": self._seen.obs[i] if live else None, "length": length, "score": score}
            for i, (live, length, score) in enumerate(zip(self._live, self._length, self._score))
        ]

    def raw_observations(self) -> list[Any]:
        each = iterate(self.env.observation_space, self._raw_obs)
        return [obs for obs, live in zip(each, self._live) if live]

    def play(self, policy: Act) -> None:
        if not self.recordings[0].steps:
            self.recordings = [self.new_recording(0)]
            self._reset()
        (live,), (obs, mask, _) = self._live.nonzero(), self._seen
        if len(live) == self.envs and self.states is None:
            actions = policy(obs, mask)
            self.queue.put(self._step(actions))
        else:
            actions, states = np.zeros((self.envs, *self.actions.shape), np.int64), None
            seen = obs.take(live, 0), None if mask is None else mask[live]
            if len(live) and self.states is not None:
                actions[live], states = self.act_in_state(policy, *seen, live, self._length[live])
            elif len(live):
                actions[live] = policy(*seen)
            self.queue.put(self._step(actions).select(live)._replace(state=states))
        self.recordings[0].add(actions.ravel().tolist(), len(live), self.most_replayed)

    def replay(self) -> Iterator[None]:
        self._forget_episodes()
        if self.recordings[0].steps:
            self._reset()
        recorded = self.recorded(self.recordings[0].actions)
        for actions in recorded.reshape(-1, self.envs, *self.actions.shape):
            mask = self._seen.mask
            self.require_legal(None if mask is None else mask[self._live], actions[self._live])
            self._step(actions, replayed=True)
            yield

    def _reset(self) -> None:
        self._raw_obs, infos = self.env.reset(seed=self.recordings[0].seed)
        self._seen = self._shown(infos, 0 * self._ones)
        if self.info_log:
            self.info_log.forget()
        self._live = np.ones(self.envs, bool)

    def _step(self, actions: np.ndarray, replayed: bool = False) -> Transitions:
        """A row for each environment. Those that were not live took no step."""
        before, live = self._seen, self._live
        self._raw_obs, reward, terminal, truncated, infos = self.env.step(
            self.actions.for_env(actions)
        )
        after = now = self._shown(infos, before.lives)
        reward, ended = checked_rewards(reward, self.envs), np.logical_or(terminal, truncated)
        length, score = self._length + 1, self._score + reward
        if self.info_log:
            self.info_log.see_all(infos, live > ended)
            self.info_log.see_all(final_infos(infos), live & ended)
            for row in (live & ended).nonzero()[0]:
                self.info_log.end(row, counts=not replayed)
        if self._mode is AutoresetMode.NEXT_STEP:
            self._live = ~(ended & live)
        elif ended.any() and self._mode is AutoresetMode.SAME_STEP:
            obs = now.obs.copy()
            finals = [final_obs(infos, row) for row in ended.nonzero()[0]]
            obs[ended] = [*map(self.encoder, finals)]
            final = self._read(obs, final_infos(infos), before.lives)
            if final.mask is None and self.masks.in_observation(finals[0]) is not None:
                mask = np.ones((self.envs, self.actions.count), bool)
                mask[ended] = [*map(self.masks.in_observation, finals)]
                final = final._replace(mask=mask)
            after = now.overlaid(final, ended)
        elif ended.any():
            self._raw_obs, infos = self.env.reset(options={"reset_mask": ended.copy()})
            now = after.overlaid(self._shown(infos, after.lives), ended)
        going_on = live > ended
        self._seen, self._length, self._score = now, length * going_on, score * going_on
        return Transitions(
            *(before.obs, actions, reward, after.obs, np.asarray(terminal), self._ones, after.mask),
            length=length,
            score=score,
            ended=ended,
            env=self._indices,
            life_lost=after.lives < before.lives,
        )

    def _shown(self, infos: Any, lives: np.ndarray) -> _Seen:
        seen = self._read(self.encoder.batch(self._raw_obs, self.env), infos, lives)
        if seen.mask is None and self.masks.beyond_info:
            return seen._replace(mask=self.actions.masks(self.masks.find_all(self._raw_obs)))
        return seen

    def _read(self, obs: np.ndarray, infos: Any, lives: np.ndarray) -> _Seen:
        mask = None
        if (found := entries(infos, KEY)) and len(found[1]):
            mask = np.ones((self.envs, self.actions.count), bool)
            mask[found[0]] = self.actions.masks(found[1])
        found = entries(infos, "lives")
        self.has_lives = self.has_lives or bool(found)
        if found:
            lives = lives.astype(float)
            lives[found[0]] = found[1]
        return _Seen(obs, mask, lives)
