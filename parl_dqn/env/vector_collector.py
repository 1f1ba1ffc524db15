"""Stepping a Gymnasium vector environment, in each of its autoreset modes."""

from array import array
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import iterate

from parl_dqn.env.collector import Collector, PlainCollector, Policy, Step, Tape


class VectorCollector(Collector):
    """It resets by itself and unseeded, so a resume replays everything since the first reset."""

    def __init__(self, env: VectorEnv, *args: Any) -> None:
        super().__init__(env.num_envs, *args)
        self._env = env
        # The attribute first: vector environments can share one metadata dict.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._tapes = [Tape(None, array("i"))]

    def _step_all(self, policy: Policy) -> None:
        if self._tapes[0].seed is None:
            self._tapes = [self._new_tape()]
            self._reset()
        # A lane between episodes is being reset by this step, which ignores its action.
        live = [index for index, lane in enumerate(self.lanes) if lane.obs is not None]
        actions = [0] * len(self.lanes)
        for index, action in zip(live, policy([self.lanes[i] for i in live]) if live else ()):
            actions[index] = action
        self._ready.extend(self._step(actions))
        self._tapes[0].actions.extend(actions)

    def _replay(self) -> None:
        if self._tapes[0].seed is not None:
            self._reset()
        for actions in np.reshape(self._tapes[0].actions, (-1, len(self.lanes))):
            for index, action in enumerate(actions):
                self._require_legal(index, action)
            self._step(actions.tolist())

    def _reset(self) -> None:
        for index, start in enumerate(self._split(*self._env.reset(seed=self._tapes[0].seed))):
            self._begin(index, *start)

    def _step(self, actions: list[int]) -> list[Step]:
        batch, rewards, terminated, truncated, infos = self._env.step(
            np.array(actions) + self._first_action
        )
        ended, steps = np.logical_or(terminated, truncated), []
        for i, (obs, info) in enumerate(self._split(batch, infos)):
            if self.lanes[i].obs is None:
                self._begin(i, obs, info)
                continue
            restarted = ended[i] and self._mode is AutoresetMode.SAME_STEP
            last_obs = infos["final_obs"][i] if restarted else obs
            last_info = _info_of(infos.get("final_info", infos), i) if restarted else info
            result = last_obs, rewards[i], terminated[i], truncated[i], last_info
            steps.append(self._advance(i, actions[i], result))
            if restarted:
                self._begin(i, obs, info)
        if self._mode is AutoresetMode.DISABLED and ended.any():
            starts = self._split(*self._env.reset(options={"reset_mask": ended}))
            for i in np.flatnonzero(ended).tolist():
                self._begin(i, *starts[i])
        return steps

    def _split(self, batch: Any, infos: dict[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
        each = iterate(self._env.observation_space, batch)
        return [(obs, _info_of(infos, index)) for index, obs in enumerate(each)]


def _info_of(infos: dict[str, Any], index: int) -> dict[str, Any]:
    return {
        key: infos[key][index]
        for key in ("action_mask", "lives")
        if key in infos and (f"_{key}" not in infos or infos[f"_{key}"][index])
    }


def collector_for(env: Any, *args: Any) -> Collector:
    if type(env) is SyncVectorEnv:  # only a loop over its environments, which we can seed ourselves
        return PlainCollector(env.envs, *args)
    return (
        VectorCollector(env, *args) if isinstance(env, VectorEnv) else PlainCollector([env], *args)
    )
