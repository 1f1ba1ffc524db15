"""The loop of `fit`: steps, with evaluations, callbacks, a progress bar and Ctrl-C between them."""

import signal
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn._common.signals import deferred
from parl_dqn._common.stock import is_built_in
from parl_dqn.agents.progress import Progress
from parl_dqn.env.collector import Policy

if TYPE_CHECKING:
    from parl_dqn.agents.dqn_agent import DQNAgent

_STEPS_BETWEEN_PROGRESS = 200


class Evaluations(NamedTuple):
    env: Any
    every: int  # steps
    episodes: int
    epsilon: float

    def make(self, agent: "DQNAgent") -> None:
        result = agent.evaluate(self.env, self.episodes, epsilon=self.epsilon)
        agent.history.eval_steps.append(agent.steps)
        agent.history.eval_returns.append(result.mean)


def run_steps(
    agent: "DQNAgent",
    policy: Policy,
    steps: int,
    evaluations: Evaluations | None,
    callbacks: Any,
    progress: bool,
) -> None:
    callbacks = [callbacks] if callable(callbacks) else list(callbacks)
    for callback in callbacks:
        if not callable(callback):
            raise InputError(f"a callback must be a function of the agent, not {callback!r}")
    start, bar, stop = agent.steps, Progress(0, steps) if progress else None, False
    # Whoever has set a handler of their own is left to stop us, through a callback.
    by_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with (
        deferred(*[signal.SIGINT] * by_default) as interrupts,
        agent._stepping(),
        agent._driver.left_alone_by(agent, agent.exploration, *callbacks),
    ):
        try:
            while agent.steps - start < steps and not (stop or interrupts):
                if not agent._take_step(policy):
                    # Users' callbacks count steps; a run's own watches the clock.
                    stop = any(call(agent) for call in callbacks if is_built_in(call))
                    continue
                if evaluations is not None and agent.steps % evaluations.every == 0:
                    evaluations.make(agent)
                for callback in callbacks:
                    verdict = callback(agent)
                    stop = stop or verdict is True or verdict is np.True_
                if bar and agent.steps % _STEPS_BETWEEN_PROGRESS == 0:
                    bar.show(agent.steps - start, agent.history)
        finally:
            if bar:
                bar.show(agent.steps - start, agent.history, final=True)
    if interrupts:
        raise KeyboardInterrupt
