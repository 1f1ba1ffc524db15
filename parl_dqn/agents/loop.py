"""The loop of `fit`. It runs in chunks up to the next event: an update, an evaluation, a callback.

Where the chunks end never changes a result.
"""

import inspect
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn._common.ownership import is_own
from parl_dqn._common.signals import deferred
from parl_dqn.agents.back_reference import BackReference
from parl_dqn.agents.compatibility import require_same_spaces
from parl_dqn.agents.global_random import SAVES_ONLY_A_SEED, globals_untouched, reseed_paddle
from parl_dqn.agents.learner import Learner
from parl_dqn.agents.own_state import own_configs
from parl_dqn.agents.policy import ExploringPolicy
from parl_dqn.agents.progress import Progress
from parl_dqn.env.masks import MaskFinder
from parl_dqn.env.named import env_from
from parl_dqn.memory.transitions import Transitions
from parl_dqn.sources.env_source import EnvSource
from parl_dqn.sources.own_loop import OwnLoop
from parl_dqn.sources.source import Act, Source
from parl_dqn.sources.vector import source_for

_STEPS_BETWEEN_PROGRESS = 200


class Loop:
    """Moves transitions from a source, under a policy, to a learner, and counts `agent.steps`."""

    agent = BackReference()

    def __init__(
        self, agent: Any, source: Source, policy: ExploringPolicy, learner: Learner
    ) -> None:
        self.agent, self.source, self.policy, self.learner = agent, source, policy, learner
        size = policy.greedy.adapter.state_size
        source.keep_states(size)
        self.own_loop = OwnLoop(source, policy.greedy)
        # What a recurrent model carries through the calls of `predict` and `sample`.
        self.state = np.zeros((1, size), np.float32) if size else None
        self.make_copies: Callable[[], Any] | None = None  # what a native vector env stands for
        self.whole = True  # not while steps are stored and learnt from, nor after an error there
        if SAVES_ONLY_A_SEED:
            reseed_paddle(1)

    @cached_property
    def configs(self) -> dict[str, str]:
        """A user's settings as they were before training, once their `__init__` has finished."""
        return own_configs(self.agent)

    def follow_env(self) -> None:
        """`agent.env` may have been set to another, whose wrappers go on from our statistics."""
        agent, old = self.agent, self.source
        if agent.env is old.env:
            return
        if not isinstance(old, EnvSource):
            why = "actors make their own environments"
            why = "an offline agent steps none" if old.stepping == "offline" else why
            raise InputError(f"{why}, so agent.env cannot be replaced")
        env = env_from(agent.env)
        require_same_spaces(env, old, "new environment")
        source, agent.env = source_for(env, old.encoder, old.new_recording(0).seed), env
        old.take_over()
        source.info_log = old.info_log and old.info_log.for_envs(source.envs)
        learnt = old.statistics.observations()
        if learnt is not None and source.statistics.observations() is None:
            source.statistics.set_observations(learnt)
        if source.envs != old.envs:
            self.learner.returns = self.learner.new_returns(source.envs + 1)
        source.keep_states(self.policy.greedy.adapter.state_size)
        self.source, self.own_loop = source, OwnLoop(source, self.policy.greedy)

    def run(
        self,
        steps: int,
        callbacks: Sequence[Callable[[Any], Any]] = (),
        evaluation: tuple[int, Callable[[], None]] | None = None,
        progress: bool = False,
        pause: Callable[[], bool] = bool,
    ) -> bool:
        """`evaluation` is a period and what to call. `pause` is asked after each step.

        Returns whether a callback asked to stop.
        """
        agent, policy, called_off = self.agent, self._policy_in_use(), False
        self.source.take_over()
        _ = self.configs
        start, bar, stop, shown = agent.steps, Progress(0, steps) if progress else None, False, 0
        # A user's code that runs at each step finds the memory and the history up to date.
        most = 1 if callbacks or policy is not self.policy else self.source.chunk_steps
        # Whoever has set a handler of their own is left to stop us, through a callback.
        by_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        with deferred(*[signal.SIGINT] * by_default) as interrupts, self.source:
            try:
                while (left := start + steps - agent.steps) > 0 and not (stop or interrupts):
                    chunk = min(left, most, self.learner.steps_until_update())
                    if evaluation is not None:
                        chunk = min(chunk, evaluation[0] - agent.steps % evaluation[0])
                    taken, stop = self._run_chunk(policy, chunk, interrupts, pause)
                    if not taken:
                        continue
                    if evaluation is not None and agent.steps % evaluation[0] == 0:
                        evaluation[1]()
                    if callbacks:
                        called_off = self._call(callbacks)
                        stop = stop or called_off or pause()
                        if agent.env is not self.source.env:
                            self.follow_env()
                            policy = self._policy_in_use()
                    if bar and agent.steps - start >= shown + _STEPS_BETWEEN_PROGRESS:
                        bar.show(shown := agent.steps - start, agent.history)
            finally:
                self.source.stand_by()
                if bar:
                    bar.show(agent.steps - start, agent.history, final=True)
        if agent.terminal_on_life_loss and self.source.has_lives is False:
            warnings.warn(
                'terminal_on_life_loss has no effect: there is no info["lives"]', stacklevel=1
            )
        if interrupts:
            raise KeyboardInterrupt
        return called_off

    def observe(self, *step: Any) -> None:
        _ = self.configs
        while self.learner.first_updates > self.policy.totals.updates:
            self._learn_first()
        self.own_loop.add(*step)
        self._count(1)
        self._consume(self.own_loop.take())

    def act(self, policy: Act, obs: Any, mask: Any) -> Any:
        """From the environment's own observation to its own action."""
        source = self.source
        encoded = source.encoder(obs)[None]
        mask = source.actions.mask(source.masks.in_observation(obs) if mask is None else mask)
        return source.actions.only(policy(encoded, mask, self.state))

    @contextmanager
    def state_kept(self) -> Iterator[None]:
        """The block has a carried state of its own."""
        own, self.state = self.state, None if self.state is None else np.zeros_like(self.state)
        try:
            yield
        finally:
            self.state = own

    def catch_up(self) -> None:
        self.source.take_over()
        with globals_untouched():
            self.source.catch_up()

    def _call(self, callbacks: Sequence[Callable[[Any], Any]]) -> bool:
        self.source.stand_by()
        verdicts = [callback(self.agent) for callback in callbacks]
        self.source.take_over()
        return any(verdict is True or verdict is np.True_ for verdict in verdicts)

    def _run_chunk(
        self, policy: Act, chunk: int, interrupts: list[int], pause: Callable[[], bool]
    ) -> tuple[int, bool]:
        """The steps taken, and whether it was asked to pause."""
        source, taken, paused = self.source, 0, False
        try:
            while taken < chunk and not (paused or interrupts):
                if source.displaced:
                    self.catch_up()
                elif self.learner.first_updates > self.policy.totals.updates:
                    self._learn_first()
                else:
                    taken += self._count(source.step(policy, chunk - taken))
                paused = pause()
        finally:  # the steps before an error were real
            if taken:
                self._consume(source.take())
        return taken, paused or pause()  # an update may take long, and a signal come meanwhile

    def _learn_first(self) -> None:
        self.whole, done = False, self.policy.totals.updates
        self.agent.learn()
        if self.policy.totals.updates == done:  # an override that does without ours
            self.learner.first_updates = 0
        if SAVES_ONLY_A_SEED:
            reseed_paddle(1)
        self.whole = True

    def _count(self, steps: int) -> int:
        self.agent.steps += steps
        if SAVES_ONLY_A_SEED and steps:  # a checkpoint may follow any step
            reseed_paddle(steps)
        return steps

    def _consume(self, rows: Transitions) -> None:
        self.whole = False
        agent, (ends,) = self.agent, rows.ended.nonzero()
        if len(ends):
            agent.history.steps += (ends + (agent.steps - len(rows.action) + 1)).tolist()
            agent.history.returns += rows.score[ends].tolist()
            agent.history.lengths += rows.length[ends].tolist()
        if self.learner.consume(rows) and SAVES_ONLY_A_SEED:
            reseed_paddle(1)
        self.whole = True

    def _policy_in_use(self) -> Act:
        agent, source, actions = self.agent, self.source, self.source.actions
        if is_own(agent.sample) or not isinstance(source, EnvSource):
            return self.policy

        masks = passes_masks(agent.sample, source.masks)

        def by_sample(obs: np.ndarray, mask: np.ndarray | None, state: Any = None) -> np.ndarray:
            mask, chosen = mask if masks else None, []
            with self.state_kept():
                for row, raw in enumerate(source.raw_observations()):
                    self.state = None if state is None else state[row : row + 1].copy()
                    answer = agent.sample(raw) if mask is None else agent.sample(raw, mask[row])
                    chosen.append(actions.index(answer))
                    if mask is not None and not actions.allows(mask[row, None], chosen[-1]):
                        name = f"{type(agent).__name__}.sample"
                        raise InputError(f"{name} chose illegal action {answer}")
            if state is not None:  # an override need not ask the model at each step
                self.policy.greedy.q_values(obs, state=state)
            return np.array(chosen)

        return by_sample


def passes_masks(method: Callable[..., Any], finder: MaskFinder) -> bool:
    """An override that takes no mask may well read one from outside `info` by itself."""
    try:
        inspect.signature(method).bind(None, None)
    except TypeError:
        return not finder.beyond_info
    return True
