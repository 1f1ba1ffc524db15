"""Where a run's evaluations are played, and when they may be."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import gymnasium
from gymnasium.utils import EzPickle

from parl_dqn._common.errors import InputError
from parl_dqn.agents.loop import Loop
from parl_dqn.env.first_look import innermost
from parl_dqn.env.layers import is_users_layer, layers_of, single_env_in
from parl_dqn.env.make import is_env_object
from parl_dqn.env.named import env_from
from parl_dqn.env.streams import global_streams_kept
from parl_dqn.env.task import NoEnv
from parl_dqn.sources.env_source import EnvSource


class Interrupted(Exception):
    pass


class _Interruptible(gymnasium.Wrapper):
    """An evaluation can take minutes, and whoever sent a signal may not wait that long."""

    def __init__(self, env: Any, signals: Sequence[int]) -> None:
        super().__init__(env)
        self._signals = signals

    def step(self, action: Any) -> Any:
        if self._signals:
            raise Interrupted
        return self.env.step(action)


class Evaluator:
    """On `given`, or on a second environment of the task, if one can be made.

    Otherwise it waits for the end of a training episode, and plays a copy of that environment, or
    else the environment itself. A copy may share a simulator with it, which is why it waits.
    """

    def __init__(self, loop: Loop, given: Any, wanted: bool) -> None:
        self._loop, task = loop, loop.task
        self.exists = wanted and (given is not None or not isinstance(task.env, NoEnv))
        self._own, self._closes = None, not is_env_object(given)
        if not self.exists:
            return
        if given is not None and task.recipe is not None:
            with global_streams_kept():
                given = replace(task.recipe, env=given, env_args={}).make()
        if given is not None:
            self._own = task.checked_for_playing(env_from(given))
        elif task.recipe is not None and not is_env_object(task.recipe.env):
            self._own = self._second()
        if self._own is None and single_env_in(task.env) is None:
            raise InputError("evaluation needs a single environment, so pass one as eval_env")

    def _second(self) -> Any:
        """None for a simulator that allows one instance. Training meets any other fault."""
        with suppress(Exception), global_streams_kept():
            env = self._loop.task.make()
            if is_users_layer(env.unwrapped):
                innermost(env).reset(seed=0)
            return env
        return None

    def is_ready(self) -> bool:
        source = self._loop.source
        borrows = self.exists and self._own is None and isinstance(source, EnvSource)
        return not (borrows and source.tracker.episodes["live"][0])

    def env(self, signals: Sequence[int]) -> Any:
        env = self._own or single_env_in(self._loop.task.env)
        # An EzPickle would be made anew, without what has been changed on it.
        if self._own is None and not any(isinstance(x, EzPickle) for x in layers_of(env)):
            with suppress(Exception):  # such as for an open file or a connection
                env = copy.deepcopy(env)
        return _Interruptible(env, signals)

    def close(self) -> None:
        if self._own is not None and self._closes:
            self._own.close()
