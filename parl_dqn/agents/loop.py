"""The one loop. It runs in chunks up to the next event: an update, an evaluation, a callback.

Where the chunks end never changes a result.
"""

import inspect
import math
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn._common.means import muted
from parl_dqn._common.signals import deferred
from parl_dqn.agents.back_reference import BackReference
from parl_dqn.agents.events import Event
from parl_dqn.agents.exploration import Exploration
from parl_dqn.agents.global_random import SAVES_ONLY_A_SEED, globals_untouched, reseed_paddle
from parl_dqn.agents.learner import Learner
from parl_dqn.agents.overrides import methods_of, overrides_of
from parl_dqn.agents.policy import ExploringPolicy
from parl_dqn.agents.user_state import user_configs
from parl_dqn.memory.checks import checked_reward
from parl_dqn.memory.queue import StepQueue
from parl_dqn.sources.env_source import EnvSource
from parl_dqn.sources.observed import ObservedSource
from parl_dqn.sources.source import Source
from parl_dqn.sources.tracker import Act
from parl_dqn.sources.vector import source_for


class Loop:
    """Moves steps from a source, under a policy, to a learner, and counts `agent.steps`."""

    agent = BackReference()

    def __init__(
        self,
        agent: Any,
        source: Source,
        policy: ExploringPolicy,
        learner: Learner,
        seed_episodes: bool,
    ) -> None:
        self.agent, self.source, self.policy, self.learner = agent, source, policy, learner
        self.task, self.seed_episodes, size = source.task, seed_episodes, source.state_size
        self.observed = ObservedSource(self.task, size, policy.greedy)
        # What a recurrent model carries through the calls of `predict` and `sample`.
        self.state = np.zeros((1, size), np.float32) if size else None
        self.safe_to_checkpoint = True  # not while it stores and learns, nor after an error there
        self.build: Any = None  # makes an agent from other settings, if this one came from any
        self.longest_episode = 0  # in the training of weights that it was given
        self._methods: tuple[Any, ...] = ()
        if SAVES_ONLY_A_SEED:
            reseed_paddle(1)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_methods": ()}

    @cached_property
    def configs(self) -> dict[str, str]:
        """A user's settings as they were before training, once their `__init__` has finished."""
        return user_configs(self.agent)

    def find_overrides(self, agent: Any) -> None:
        """After a user's code has run, which may have put in other parts."""
        if (methods := methods_of(agent)) != self._methods:
            self.learner.take_parts(overrides := overrides_of(agent))
            self.policy.own_rule, self._methods, _ = overrides.choose, methods, self.configs
            rule = agent.exploration
            self.source.on_episode = rule.on_episode if overrides.on_episode else None
            self.observed.on_episode = self.source.on_episode
            if isinstance(rule, Exploration):
                rule.logged_means = self.policy.totals.own

    def follow_env(self) -> None:
        """`agent.env` may have been set to another."""
        agent, old = self.agent, self.source
        if agent.env is self.task.env:
            return
        if not isinstance(old, EnvSource):
            why = "actors make their own environments"
            why = "an offline agent steps none" if old.stepping == "offline" else why
            raise InputError(f"{why}, so agent.env cannot be replaced")
        self.task.replace_env(agent.env)
        self.source = source_for(self.task, old.state_size, old.new_seed(), self.seed_episodes)
        self.source.info_log = old.info_log and old.info_log.for_envs(self.source.envs)
        self.source.on_episode = old.on_episode
        self.policy.held = np.zeros((self.source.envs, 2), np.int64)
        agent.env = self.task.env

    def run(self, steps: int, callbacks: Sequence[Callable[[Any], Any]]) -> None:
        agent, events = self.agent, [c for c in callbacks if isinstance(c, Event)]
        end, stop, always = agent.steps + steps, False, len(events) < len(callbacks)
        # Whoever has set a handler of their own is left to stop us, through a callback.
        by_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        with deferred(*[signal.SIGINT] * by_default) as interrupts, self.source:
            pause = next((e.is_urgent for e in events if e.is_urgent), interrupts.__len__)
            due = self._prepare(agent, events)
            while agent.steps < end and not (stop or interrupts):
                # A user's code that runs at each step finds the memory and the history up to date.
                own_sample = self.learner.overrides.sample and isinstance(self.source, EnvSource)
                chunk = 1
                if not (always or own_sample):
                    ahead = max(1, min(end, due) - agent.steps)
                    chunk = min(
                        ahead, self.source.chunk_steps, self.learner.steps_until_update(agent)
                    )  # type: ignore[assignment]
                policy = self._by_own_sample if own_sample else self.policy
                taken = self._run_chunk(agent, policy, chunk, pause)
                if (always and taken) or agent.steps >= due or pause():
                    for callback in callbacks:
                        if _is_due(callback, agent) if isinstance(callback, Event) else taken:
                            stop |= (verdict := callback(agent)) is True or verdict is np.True_
                    due = self._prepare(agent, events)
        if agent.terminal_on_life_loss and self.source.has_lives is False:
            warnings.warn(
                'terminal_on_life_loss has no effect: there is no info["lives"]', stacklevel=1
            )
        if interrupts:
            raise KeyboardInterrupt

    def _prepare(self, agent: Any, events: list[Event]) -> float:
        """Takes in what a user may have changed. Returns the step of the next event."""
        if agent.env is not self.task.env:
            self.follow_env()
        self.find_overrides(agent)
        return min([event.step for event in events]) if events else math.inf

    def _run_chunk(self, agent: Any, policy: Act, chunk: int, pause: Callable[[], Any]) -> int:
        """The steps taken. It returns with none, if it had other work to do first."""
        source, taken = self.source, 0
        if source.needs_replay:
            with globals_untouched():
                source.catch_up()
        elif self.learner.first_updates > self.policy.totals.updates:
            self._learn_first()
        else:
            try:
                while taken < chunk:
                    count = source.step(policy, chunk - taken)
                    agent.steps += count
                    taken += count
                    if SAVES_ONLY_A_SEED and count:  # a checkpoint may follow any step
                        reseed_paddle(count)
                    # The next episode may be played by another horizon.
                    if pause() or (source.saw_an_end and self.policy.horizons):
                        break
            finally:  # the steps before an error were real
                if taken:
                    self._consume(agent, source.queue)
        return taken

    def observe(self, agent: Any, *step: Any, info: Any) -> None:
        self.find_overrides(agent)
        while self.learner.first_updates > self.policy.totals.updates:
            self._learn_first()
        self.observed.add(*step)
        if not self.observed.tracker.episodes["live"][0]:
            self.observed.tell_of_end(self.observed.tracker, 0, info or {})
        agent.steps += 1
        if SAVES_ONLY_A_SEED:
            reseed_paddle(1)
        self._consume(agent, self.observed.queue)

    def _consume(self, agent: Any, queue: StepQueue) -> None:
        self.safe_to_checkpoint, rows = False, queue.take()
        if len(ends := rows["ended"].nonzero()[0]):
            agent.history.steps += (ends + (agent.steps - len(rows["ended"]) + 1)).tolist()
            agent.history.returns += rows["score"][ends].tolist()
            agent.history.lengths += rows["length"][ends].tolist()
            if (choice := self.policy.horizons) and agent.alg.value_scaling.learns_all:
                choice.hear(rows, ends, agent.steps, queue.envs, self.policy.rng)
        if len(rows["ended"]):
            self.learner.keep(agent, rows, queue)
        if updates := self.learner.updates_due(agent):
            for _ in range(updates):
                self._learn(agent)
            if SAVES_ONLY_A_SEED:
                reseed_paddle(1)
        self.safe_to_checkpoint = True

    def _learn(self, agent: Any) -> None:
        if self.learner.overrides.learn:
            agent.learn()
            self.find_overrides(agent)
        else:
            self.learner.update(agent)

    def _learn_first(self) -> None:
        self.safe_to_checkpoint, done = False, self.policy.totals.updates
        self._learn(self.agent)
        if self.policy.totals.updates == done:  # an override that does without ours
            self.learner.first_updates = 0
        if SAVES_ONLY_A_SEED:
            reseed_paddle(1)
        self.safe_to_checkpoint = True

    def q_values(self, obs: Any, mask: Any) -> Any:
        """From the environment's own observation. A recurrent model's state stays as it is."""
        task, state = self.task, None if self.state is None else self.state.copy()
        mask = task.masks.in_observation(obs) if mask is None and task.has_masks else mask
        with muted():
            q = self.policy.greedy.q_values(
                task.encoder(obs)[None], task.actions.mask(mask), state=state
            )
        if not task.agents:
            return np.array(q[0])
        each = dict(zip(task.observation_space, np.split(np.array(q[0]), task.agents)))
        return task.by_agent(each, obs)

    def act(self, policy: Act, obs: Any, mask: Any) -> Any:
        """From the environment's own observation to its own action."""
        task = self.task
        encoded = task.encoder(obs)[None]
        if mask is None and task.has_masks and (mask := task.masks.in_observation(obs)) is None:
            raise InputError(
                "this environment masks actions, so pass the mask too, as in predict(obs, mask)"
            )
        masks = None if mask is None else task.actions.masks([mask])
        return task.by_agent(task.actions.only(policy(encoded, masks, self.state)), obs)

    def show_reward(self, action: Any, reward: Any) -> None:
        if self.state is not None:
            self.state += self.task.feedback(
                self.task.actions.index(action), checked_reward(reward)
            )

    def ask(self, method: Callable[..., Any], obs: Any, mask: Any) -> Any:
        """An agent's `predict` or `sample`, which may be a user's, with a mask if there are any."""
        if mask is None and not self.task.has_masks:
            return method(obs)
        try:
            return method(obs, np.ones(self.task.actions.count, bool) if mask is None else mask)
        except TypeError:
            if len(inspect.signature(method).parameters) > 1:
                raise
        name = getattr(method, "__qualname__", "an override")
        raise InputError(f"this environment masks actions, so {name} must take (obs, mask=None)")

    @contextmanager
    def state_kept(self) -> Iterator[None]:
        """The block has a carried state of its own."""
        own, self.state = self.state, None if self.state is None else np.zeros_like(self.state)
        try:
            yield
        finally:
            self.state = own

    def _by_own_sample(
        self, obs: np.ndarray, masks: Any, state: Any = None, envs: Any = None
    ) -> np.ndarray:
        agent, actions, chosen, held = self.agent, self.task.actions, [], self.policy.held
        with self.state_kept():
            for row, raw in enumerate(self.source.raw_observations()):  # type: ignore[attr-defined]
                self.state = None if state is None else state[row : row + 1].copy()
                env = row if envs is None else envs[row]
                mask = None if masks is None else masks[row].copy()
                self.policy.held = held[env : env + 1]  # `sample` goes by the first row
                try:
                    answer = self.ask(agent.sample, raw, mask)
                finally:
                    self.policy.held = held
                chosen.append(actions.index(answer))
                if masks is not None and not actions.allows(masks[row, None], chosen[-1]):
                    raise InputError(f"{type(agent).__name__}.sample chose illegal action {answer}")
        if state is not None:  # an override need not ask the model at each step
            self.policy.greedy.q_values(obs, state=state)
        return np.array(chosen)


def _is_due(event: Event, agent: Any) -> bool:
    return agent.steps >= event.step or bool(event.is_urgent and event.is_urgent())
