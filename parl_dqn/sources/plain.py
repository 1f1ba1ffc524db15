"""Ordinary environments, one or several. Each episode has a seed, so only the last is replayed."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from parl_dqn.env import protocol
from parl_dqn.env.games import OPPONENT_NEXT
from parl_dqn.env.make import is_atari_game
from parl_dqn.env.masks import MaskFinder
from parl_dqn.env.spaces import ObservationEncoder
from parl_dqn.memory.checks import checked_reward
from parl_dqn.sources.env_source import EnvSource, Position
from parl_dqn.sources.episode import Episode
from parl_dqn.sources.queue import TransitionQueue
from parl_dqn.sources.recording import Recording
from parl_dqn.sources.source import Act

# Seeding a game reloads its ROM, which takes as long as hundreds of steps.
ATARI_STEPS_BETWEEN_SEEDS = 10_000


class PlainSource(EnvSource):
    def __init__(
        self, env: Any, members: Sequence[Any], encoder: ObservationEncoder, seed: Any
    ) -> None:
        self.envs = len(members)
        self._in_parallel = self.envs > 1 and all(hasattr(type(m), "begin_step") for m in members)
        atari = all(map(is_atari_game, members))
        self._steps_between_seeds = ATARI_STEPS_BETWEEN_SEEDS if atari else 0
        if atari:  # every game ends
            self.most_replayed = math.inf
        super().__init__(env, members, encoder, seed)
        self._masks = [MaskFinder(member) for member in members]

    def start_over(self) -> None:
        self._episodes = [Episode() for _ in self.members]
        self.recordings = [Recording() for _ in self.members]

    def positions(self) -> list[Position]:
        return [episode.position() for episode in self._episodes]

    def raw_observations(self) -> list[Any]:
        return [episode.raw_obs for episode in self._episodes]

    def play(self, policy: Act) -> None:
        episodes, recordings = self._episodes, self.recordings
        for index, episode in enumerate(episodes):
            if episode.obs is None:
                if recordings[index].seed is None:
                    recordings[index] = self.new_recording(index)
                self._reset(index, None if recordings[index].steps else recordings[index].seed)
        if self.states is None:
            actions, states = policy(*self._batch()).tolist(), None
        else:
            lengths = [episode.length for episode in episodes]
            chosen, states = self.act_in_state(policy, *self._batch(), slice(None), lengths)
            actions = chosen.tolist()
        if self._in_parallel:
            self._begin_steps(enumerate(actions))
        for index, action in enumerate(actions):
            recordings[index].add(
                action if self.actions.shape else (action,), 1, self.most_replayed
            )
            ended = self._step(index, action, self.queue)
            if states is not None:
                self.queue.add_to_last("state", states[index : index + 1])
            if ended and recordings[index].steps >= self._steps_between_seeds:
                self.finished[index], recordings[index] = recordings[index], Recording()

    def replay(self) -> Iterator[None]:
        self._episodes = [Episode() for _ in self.members]
        recorded = [self.recorded(recording.actions).tolist() for recording in self.recordings]
        for time in range(max(map(len, recorded))):
            actions = {i: own[time] for i, own in enumerate(recorded) if time < len(own)}
            for index, action in actions.items():
                if self._episodes[index].obs is None:
                    self._reset(index, None if time else self.recordings[index].seed)
                self.require_legal(self._episodes[index].mask, action)
            if self._in_parallel:
                self._begin_steps(actions.items())
            for index, action in actions.items():
                self._step(index, action, None)
            yield

    def _batch(self) -> tuple[np.ndarray, np.ndarray | None]:
        episodes = self._episodes
        if len(episodes) == 1:
            return episodes[0].obs[None], episodes[0].mask
        obs = np.array([episode.obs for episode in episodes])
        if all(episode.mask is None for episode in episodes):
            return obs, None
        all_legal = np.ones((1, self.actions.count), bool)
        return obs, np.concatenate([all_legal if e.mask is None else e.mask for e in episodes])

    def _reset(self, index: int, seed: int | None) -> None:
        obs, info = protocol.reset(self.members[index], seed)
        mask = self.actions.mask(self._masks[index].find(obs, info))
        if self.info_log:
            self.info_log.end(index, counts=False)
        self._episodes[index] = Episode(self.encoder(obs), 0, 0.0, obs, mask, info.get("lives", 0))

    def _begin_steps(self, actions: Iterable[tuple[int, int]]) -> None:
        for index, action in actions:
            self.members[index].begin_step(self.actions.for_env(action))

    def _step(self, index: int, action: Any, queue: TransitionQueue | None) -> bool:
        """Whether the episode ended."""
        episode, env = self._episodes[index], self.members[index]
        raw, reward, terminal, truncated, info = protocol.step(env, self.actions.for_env(action))
        obs, ended = self.encoder(raw), bool(terminal or truncated)
        episode.raw_obs, mask, lives = raw, None, episode.lives
        if info or self.masks.beyond_info:
            mask = self.actions.mask(self._masks[index].find(raw, info, terminal))
            lives = info.get("lives", lives)
        self.has_lives = self.has_lives or "lives" in info
        if self.info_log:
            self.info_log.see(index, info)
            if ended:
                self.info_log.end(index, counts=queue is not None)
        episode.move(
            queue, index, action, checked_reward(reward), obs, bool(terminal), ended, mask, lives
        )
        if self.is_game:
            episode.pass_turn(queue, info[OPPONENT_NEXT], ended)
        return ended
