"""A run: training in a folder, so that it survives being stopped in any way."""

import math
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium
import numpy as np

from parl_dqn import __version__
from parl_dqn._common.errors import ActorsFailed, InputError
from parl_dqn._common.files import write_text
from parl_dqn._common.signals import STOPS, deferred
from parl_dqn.agents.checkpoint import agent_state, load_agent_state
from parl_dqn.agents.dqn_agent import loop_of
from parl_dqn.agents.evaluation import Evaluation
from parl_dqn.agents.progress import Progress
from parl_dqn.core.model import get_weights, set_weights
from parl_dqn.runs.board import Board
from parl_dqn.runs.factory import build_agent
from parl_dqn.runs.folder import RunFolder
from parl_dqn.runs.log import Log
from parl_dqn.runs.metrics import Metrics
from parl_dqn.settings.environments import single_env
from parl_dqn.settings.file import parse_settings, settings_text
from parl_dqn.settings.schema import Settings, first_difference, validate
from parl_dqn.state.archive import read_archive, write_archive

_SECONDS_BETWEEN_PROGRESS = 0.5


def train(settings: Settings, folder: RunFolder, deadline: float = math.inf) -> dict[str, Any]:
    """Starts a run and returns its summary. `deadline` is on the clock of `time.monotonic`."""
    run = Run(settings, folder)  # before any file is made, so that bad input leaves nothing
    with run.agent, folder.locked():
        folder.require_unused()
        write_text(folder.settings, run.settings_text)
        return run.go(deadline)


def resume(folder: RunFolder, deadline: float = math.inf, **changes: Any) -> dict[str, Any]:
    """Goes on from the checkpoint, or from the start if there is none yet."""
    stored = folder.read_settings()
    settings = validate({**dict(stored), **changes})
    with folder.locked():
        run = Run(settings, folder)
        if folder.checkpoint.exists():
            run.load()
        elif folder.last.exists():  # written after the checkpoint, so that one was deleted
            raise InputError(
                f"{folder.checkpoint} is missing; starting over would lose the weights"
            )
        if settings.steps < run.agent.steps:
            raise InputError(
                f"the run is at step {run.agent.steps:,} already; --steps is the new total"
            )
        with run.agent:  # first, so that the address of a cluster that is not there is not kept
            if settings != stored:
                write_text(folder.settings, run.settings_text)
            return run.go(deadline)


class _Interrupted(Exception):
    pass


class _Interruptible(gymnasium.Wrapper):
    """An evaluation can take minutes, and whoever sent a signal may not wait that long."""

    signals: Sequence[int] = ()

    def step(self, action: Any) -> Any:
        if self.signals:
            raise _Interrupted
        return self.env.step(action)


class Run:
    def __init__(self, settings: Settings, folder: RunFolder) -> None:
        self.settings, self.folder = settings, folder
        self.settings_text = settings_text(settings)
        self._board = Board(folder, settings.visualdl)
        self.agent = build_agent(settings)
        self._loop = loop_of(self.agent)
        self._eval_env = _Interruptible(single_env(settings))
        self._log = Log(folder.log)
        self._metrics = Metrics(folder.metrics)
        self._best: dict[str, Any] = {"step": None, "return": None, "weights": None}
        self._started = time.monotonic()

    def load(self) -> None:
        path = self.folder.checkpoint
        state = read_archive(path, "checkpoint")
        if "run" not in state:
            raise InputError(f"{path} is an agent's checkpoint, not a run's")
        began_with = validate(parse_settings(state["run"]["settings"], path))
        if difference := first_difference(began_with, self.settings):
            raise InputError(
                f"{path} does not fit {self.folder.settings.name}: it was trained with {difference}"
            )
        load_agent_state(self._loop, state["agent"], path)
        self._metrics.load_state_dict(state["run"]["metrics"])
        self._best = best = state["run"]["best"]
        if best["weights"] is not None:  # a mapped array would keep the old file on the disk
            best["weights"] = {name: np.array(array) for name, array in best["weights"].items()}
        self._started = time.monotonic() - state["run"]["seconds"]

    def go(self, deadline: float) -> dict[str, Any]:
        with deferred(*STOPS) as signals, self._log.taking_warnings():
            self._eval_env.signals = signals
            try:
                self._begin()
                with suppress(_Interrupted), self._saving_after(ActorsFailed):
                    self._train(deadline, signals)
                self._save()
                with suppress(_Interrupted):
                    if self._is_done():
                        return self._finish()
                return self._stop(signal.Signals(signals[0]).name if signals else "time limit")
            except Exception as error:
                self._log.keep(f"failed at step {self.agent.steps:,}: {error!r}")
                if isinstance(error, OSError):
                    self._log.say(f"when it is mended, go on with: {self.folder.resume_command}")
                with suppress(OSError):
                    self._summarize("failed", error=str(error))
                raise
            finally:
                self._board.close()

    @contextmanager
    def _saving_after(self, fault: type[Exception]) -> Iterator[None]:
        """For faults that leave the agent whole. After any other, the last checkpoint is safer."""
        try:
            yield
        except fault as error:
            if not isinstance(error, _Interrupted):
                self._save()
            raise

    def _begin(self) -> None:
        # What was written after the checkpoint will be earned again, so it is taken back.
        self._metrics.write_all()
        self._board.open()
        self._write_best()
        self._summarize("running")
        settings, alg = self.settings, self.agent.alg
        backend = self._backend = self._loop.policy.greedy.adapter.describe_backend()
        if settings.actors:
            backend += f", {settings.actors} actor{'s' * (settings.actors > 1)}"
        self._log.say(
            f"{settings.env} with {type(alg).__name__}, seed {settings.seed}, backend {backend}: "
            f"step {self.agent.steps:,} of {settings.steps:,}, in {self.folder.path}"
        )

    def _train(self, deadline: float, signals: list[int]) -> None:
        agent, settings = self.agent, self.settings
        bar = Progress(agent.steps, settings.steps)
        save_at = time.monotonic() + settings.checkpoint_seconds

        def must_pause() -> bool:
            return bool(signals) or time.monotonic() >= pause_at

        try:
            while not (self._is_done() or signals or time.monotonic() >= deadline):
                # Counted from the last row, since a stop may have come between a step and its row.
                periods, last = (settings.log_every, settings.eval_every), self._metrics.last_step
                row_at = min(settings.steps, *((last // n + 1) * n for n in periods))
                pause_at = min(deadline, save_at, time.monotonic() + _SECONDS_BETWEEN_PROGRESS)
                self._loop.run(row_at - agent.steps, pause=must_pause)
                if (now := self._loop.policy.greedy.adapter.describe_backend()) != self._backend:
                    self._backend = now
                    self._log.say(f"by step {agent.steps:,}, the backend is {now}")
                if agent.steps == row_at:
                    due = row_at % settings.eval_every == 0 or row_at == settings.steps
                    eval_return = self._evaluate_and_keep_best() if due else None
                    totals = self._loop.policy.totals.state_dict()
                    self._board.add(
                        self._metrics.add_row(agent, totals, self._seconds(), eval_return)
                    )
                bar.show(agent.steps, agent.history)
                if time.monotonic() >= save_at:
                    self._save()
                    save_at = time.monotonic() + settings.checkpoint_seconds
        finally:
            if sys.stderr.isatty():
                bar.show(agent.steps, agent.history, final=True)

    def _is_done(self) -> bool:
        goal, best = self.settings.stop_return, self._best["return"]
        reached = goal is not None and best is not None and best >= goal
        return reached or self._metrics.last_step >= self.settings.steps

    def _evaluate(self, seed: int | None = None) -> Evaluation:
        settings = self.settings
        return self.agent.evaluate(
            self._eval_env,
            settings.eval_episodes,
            seed=seed,
            epsilon=settings.eval_epsilon,
            max_steps=settings.eval_max_steps,
        )

    def _evaluate_and_keep_best(self) -> float:
        with self._saving_after(Exception):
            agent, result = self.agent, self._evaluate()
        agent.history.eval_steps.append(agent.steps)
        agent.history.eval_returns.append(result.mean)
        self._log.keep(f"step {agent.steps:,}: evaluation {result}")
        # Of equal scores the later wins: it has seen more of the environment.
        if self._best["return"] is None or result.mean >= self._best["return"]:
            weights = get_weights(agent.alg.model)
            self._best = {"step": agent.steps, "return": result.mean, "weights": weights}
            self._write_best()
        return result.mean

    def _write_best(self) -> None:
        if self._best["weights"] is not None:
            write_archive(self.folder.best, "weights", self._best["weights"])

    def _save(self) -> None:
        run = {
            "settings": self.settings_text,
            "metrics": self._metrics.state_dict(),
            "best": self._best,
            "seconds": self._seconds(),
        }
        state = {"agent": agent_state(self._loop), "run": run}
        write_archive(self.folder.checkpoint, "checkpoint", state)
        write_archive(self.folder.last, "weights", get_weights(self.agent.alg.model))
        self._summarize("running")

    def _stop(self, cause: str) -> dict[str, Any]:
        how = "" if self._loop.source.exact else ", from new episodes,"
        self._log.say(
            f"stopped at step {self.agent.steps:,} ({cause}); "
            f"go on{how} with: {self.folder.resume_command}"
        )
        return self._summarize("stopped", stopped_by=cause)

    def _finish(self) -> dict[str, Any]:
        # The score that picked the best weights flatters them, so they play new episodes.
        if self._best["weights"] is not None:
            set_weights(self.agent.alg.model, self._best["weights"])
        result = self._evaluate(seed=self.settings.seed)
        self._log.say(
            f"finished {self.agent.steps:,} steps in {self._seconds():.0f} s; "
            f"the best policy scores {result}"
        )
        status = "finished" if self.agent.steps >= self.settings.steps else "solved"
        return self._summarize(status, eval_mean=result.mean, eval_std=result.std)

    def _summarize(self, status: str, **extra: Any) -> dict[str, Any]:
        summary = {
            "status": status,
            "steps": self.agent.steps,
            "seconds": round(self._seconds(), 3),
            "eval_mean": self._best["return"],
            "best_step": self._best["step"],
            "backend": getattr(self.agent.alg, "backend", "paddle"),
            "parl_dqn": __version__,
            **extra,
        }
        self.folder.write_summary(**summary)
        return summary

    def _seconds(self) -> float:
        return time.monotonic() - self._started
