"""An agent's part in an evaluation, of which its training notices nothing."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.means import muted
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.agents.loop import Loop
from parl_dqn.env.statistics import EnvStatistics
from parl_dqn.evaluation.episodes import Episode
from parl_dqn.evaluation.players import Match, Player, Rule
from parl_dqn.evaluation.playing import play_episodes, step_cap
from parl_dqn.evaluation.result import Evaluation
from parl_dqn.sources.source import Source


class AgentPlayer(Player):
    """It goes by `predict`, which may be a user's."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop

    def begin(self) -> None:
        if self.loop.state is not None:
            self.loop.state[:] = 0

    def act(self, obs: Any, mask: Any) -> Any:
        return self.loop.ask(self.loop.agent.predict, obs, mask)

    def watch(self, obs: Any, mask: Any) -> None:
        if self.loop.state is not None:  # a recurrent model must see every observation
            self.act(obs, mask)

    def hear(self, action: Any, reward: Any) -> None:
        self.loop.show_reward(action, reward)


class _Rival(Player):
    """It has a recurrent state of its own, since an agent may play itself."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._state = loop, None if loop.state is None else loop.state.copy()

    def begin(self) -> None:
        if self._state is not None:
            self._state[:] = 0

    def act(self, obs: Any, mask: Any) -> Any:
        with self._loop.state_kept():
            self._loop.state = self._state
            return self._loop.ask(self._loop.agent.predict, obs, mask)

    def watch(self, obs: Any, mask: Any) -> None:
        if self._state is not None:
            self.act(obs, mask)


def opponent_for(loop: Loop, opponent: Any) -> Player | None:
    if opponent is None:
        return None
    if rival := getattr(opponent, "training_loop", None):
        loop.task.require_same_spaces(opponent.env, "opponent's environment")
        return _Rival(rival)
    if not callable(function := getattr(opponent, "predict", opponent)):
        raise InputError(f"opponent must be an agent or a function, not {opponent!r}")
    return Rule(function, loop.task.actions, "the opponent")


def longest_episode(loop: Loop) -> int:
    return max(loop.longest_episode, max(loop.agent.history.lengths, default=0))


def play_in(
    loop: Loop,
    env: Any,
    match: Match,
    episodes: Iterable[Episode],
    max_steps: int | None,
    **options: Any,
) -> Evaluation:
    """`play_episodes`, in an environment as the agent of that loop knows it."""
    with (
        globals_untouched(seed=0),
        loop.task.playing(env) as played,
        lent(loop.source, played),
        loop.state_kept(),
    ):
        cap = step_cap(played, max_steps, longest_episode(loop))
        return play_episodes(played, match, episodes, cap, **options)


@contextmanager
def lent(source: Source, env: Any) -> Iterator[None]:
    """For playing `env` as the policy of `source` knows it, and leaving no trace in training."""
    statistics, learnt = EnvStatistics(env), source.task.statistics.observations()
    if statistics.of_observations and not (learnt or statistics.observations()):
        warnings.warn(
            "there are no statistics for NormalizeObservation, so it gathers new ones as it "
            "goes, and the score may be lower than in training",
            stacklevel=5,
        )
    source.mark_shared(env)
    with statistics.frozen(learnt), muted():
        yield
