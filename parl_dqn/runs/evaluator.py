"""Where a run's evaluations are played, and when they may be."""

import copy
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import gymnasium
from gymnasium.utils import EzPickle
from gymnasium.utils.env_checker import data_equivalence

from parl_dqn._common.errors import InputError
from parl_dqn.agents.evaluation import AgentPlayer, play_in
from parl_dqn.agents.loop import Loop
from parl_dqn.env import protocol
from parl_dqn.env.first_look import innermost
from parl_dqn.env.layers import is_users_layer, layers_of, single_env_in
from parl_dqn.env.make import is_env_object
from parl_dqn.env.recipe import Recipe
from parl_dqn.env.statistics import EnvStatistics
from parl_dqn.env.streams import Streams, global_streams_kept
from parl_dqn.env.task import NoEnv
from parl_dqn.evaluation.episodes import Episode
from parl_dqn.evaluation.players import Match, Player
from parl_dqn.evaluation.result import Evaluation
from parl_dqn.settings.schema import Settings
from parl_dqn.sources.env_source import EnvSource


class Interrupted(Exception):
    pass


class _Watched(gymnasium.Wrapper):
    """An evaluation can take minutes, and whoever sent a signal may not wait that long."""

    def __init__(self, env: Any, evaluator: "Evaluator") -> None:
        super().__init__(env)
        self._evaluator = evaluator

    def step(self, action: Any) -> Any:
        if self._evaluator.signals:
            raise Interrupted
        self._evaluator.steps += 1
        return self.env.step(action)


class Evaluator:
    """On `given`, or on a second environment of the task, if one can be made.

    Otherwise it waits for the end of a training episode, and plays a copy of that environment, or
    else the environment itself. A copy may share a simulator with it, which is why it waits.
    """

    def __init__(self, loop: Loop, settings: Settings, given: Any) -> None:
        self._loop, self._settings, task = loop, settings, loop.task
        self.exists = settings.eval_every > 0 and not (given is None and type(task.env) is NoEnv)
        self.signals: Sequence[int] = ()
        self.steps = 0  # of all that it has played
        self._own, self._closes, self._wears_out = None, not is_env_object(given), False
        if not self.exists:
            return
        recipe, arguments = cast(Recipe, task.recipe), settings.eval_env_args
        if given is not None:
            recipe = replace(recipe, env=given, env_args={})
        self._recipe = replace(recipe, env_args={**recipe.env_args, **arguments})
        if is_env_object(recipe.env) and arguments:
            raise InputError("eval_env_args needs an id, a class or a function, to make one from")
        if given is not None or arguments:
            self._make()
        elif not is_env_object(recipe.env):
            with suppress(Exception):  # a simulator may allow one instance; training meets the rest
                self._make()
        if self._own is None and single_env_in(task.env) is None:
            raise InputError("evaluation needs a single environment, so pass one as eval_env")

    def _make(self) -> None:
        with global_streams_kept():
            env = self._loop.task.checked_for_playing(self._recipe.make())
            is_remade = self._wears_out  # and then a further reset would skip an instance
            if is_users_layer(env.unwrapped) and not (is_remade or is_env_object(self._recipe.env)):
                self._wears_out = not _starts_alike(innermost(env))
        self._own = env

    def is_ready(self) -> bool:
        source = self._loop.source
        borrows = self.exists and self._own is None and isinstance(source, EnvSource)
        return not (borrows and source.tracker.episodes["live"][0])

    def env(self) -> Any:
        if self._wears_out:  # as one does that goes through its instances in order
            self.close()
            self._own = None
            self._make()
        env = self._own or single_env_in(self._loop.task.env)
        # An EzPickle would be made anew, without what has been changed on it.
        if self._own is None and not any(isinstance(x, EzPickle) for x in layers_of(env)):
            with suppress(Exception):  # such as for an open file or a connection
                env = copy.deepcopy(env)
        return _Watched(env, self)

    def play(self, episodes: Iterable[Episode]) -> Evaluation:
        """By the agent."""
        match = Match(AgentPlayer(self._loop), self._settings.eval_epsilon)
        return play_in(self._loop, self.env(), match, episodes, self._settings.eval_max_steps)

    def try_baseline(
        self, player: Player, episodes: Iterable[Episode], budget: float, tell: Callable[[str], Any]
    ) -> Evaluation:
        """A simulator may fail under such play, which must not cost a finished run."""
        if budget < 1:
            return Evaluation()
        cap = self._settings.eval_max_steps
        try:
            return play_in(self._loop, self.env(), Match(player), episodes, cap, budget=budget)
        except Interrupted:
            raise
        except Exception as error:
            tell(f"a baseline was left out, as the environment failed under it: {error!r}")
            return Evaluation()

    def close(self) -> None:
        if self._own is not None and self._closes:
            self._own.close()


def _starts_alike(env: Any) -> bool:
    """Whether a seed gives the same observation and `info` again."""
    starts, streams = [], Streams(env)
    for _ in range(2):
        with EnvStatistics(env).frozen(None):
            streams.seed(0)
            starts.append(copy.deepcopy(protocol.reset(env, 0)))
    return data_equivalence(starts[0], starts[1], exact=True)
