"""A run: training in a folder, so that it survives being stopped in any way."""

import math
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from parl_dqn import __version__
from parl_dqn._common.errors import Diverged, InputError, RunFailed
from parl_dqn._common.means import muted
from parl_dqn._common.secrets import without_secrets
from parl_dqn._common.signals import STOPS, deferred, hangups
from parl_dqn.agents.checkpoint import agent_state, load_agent_state
from parl_dqn.agents.dqn_agent import checked_callbacks
from parl_dqn.agents.evaluation import longest_episode
from parl_dqn.agents.events import Event
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.agents.progress import Progress
from parl_dqn.agents.weights import trying, weights_of
from parl_dqn.building.unused import unused_settings
from parl_dqn.core.compiling import backend_of
from parl_dqn.evaluation.episodes import VALIDATION, episodes_of, seed_for
from parl_dqn.evaluation.result import Evaluation
from parl_dqn.memory.replay import spread_windows
from parl_dqn.runs.best import Best, in_memory
from parl_dqn.runs.board import Board
from parl_dqn.runs.code_digest import Digests, code_digests
from parl_dqn.runs.code_file import follow_code
from parl_dqn.runs.diagnosis import Diagnosis
from parl_dqn.runs.earlier_selves import COLUMN, EarlierSelves
from parl_dqn.runs.evaluator import Evaluator, Interrupted
from parl_dqn.runs.factory import agent_for, take_first_weights
from parl_dqn.runs.final_score import FinalScore, final_score
from parl_dqn.runs.folder import FolderLost, RunFolder
from parl_dqn.runs.log import Log, notice
from parl_dqn.runs.logged_data import logged_checksum
from parl_dqn.runs.metrics import Metrics
from parl_dqn.runs.td_error import mean_td_error
from parl_dqn.runs.validations import Validations
from parl_dqn.settings.file import parse_settings, settings_text
from parl_dqn.settings.schema import Settings, first_difference, validate
from parl_dqn.sources.info_log import InfoLog
from parl_dqn.state.archive import read_archive, require_storable, write_archive

_SECONDS_BETWEEN_PROGRESS = 0.5
_LEAST_TO_CONFIRM = 20  # episodes


class Extras(NamedTuple):
    """What only Python can hand to a run. `commands.train` describes them."""

    callbacks: Any = ()
    on_row: Callable[[dict[str, Any]], Any] | None = None
    eval_env: Any = None
    code: Digests | None = None  # a sweep's, from before any run could change a value


class Run(Event):
    """It calls `fit`, which calls it back for each row, checkpoint and signal.

    `stored` are the settings as the folder has them, if those name objects in `settings`.
    """

    def __init__(
        self,
        settings: Settings,
        folder: RunFolder,
        extras: Extras | None = None,
        stored: Settings | None = None,
    ) -> None:
        self.settings, self.folder, self._extras = settings, folder, extras or Extras()
        self._callbacks = checked_callbacks(self._extras.callbacks)
        if not (self._extras.on_row is None or callable(self._extras.on_row)):
            raise InputError(f"on_row must be a function of a row, not {self._extras.on_row!r}")
        self.settings_text = settings_text(stored or settings)
        self._stored = validate(parse_settings(self.settings_text, "the settings"))
        self._code = self._extras.code or code_digests(settings)
        self._board = Board(folder, settings.visualdl)
        with warnings.catch_warnings(record=True) as caught:  # for the log, once there is one
            self.agent = agent_for(settings)
            self._loop = self.agent.training_loop
            self._evaluator = Evaluator(self._loop, settings, self._extras.eval_env)
            require_storable(agent_state(self._loop))  # now, and not when the first one is due
            self._selves = EarlierSelves(self.agent) if self._loop.task.is_game else None
        self.notices = [*dict.fromkeys(notice(warning.message) for warning in caught)]
        if settings.log_info:
            source, own = self._loop.source, self._loop.policy.totals.own
            source.info_log = InfoLog(settings.log_info, source.envs, own)
        self._log = Log(folder)
        self._metrics = Metrics(folder, settings.log_info)
        self._diagnosis = Diagnosis(self._loop, settings, self._metrics)
        self.best, self._validations = Best(folder), Validations(folder)
        self._started = time.monotonic()
        self._signals: list[int] = []
        self._evaluated_at = 0
        self.summary: dict[str, Any] = {}

    def close(self) -> None:
        """All that it has made but the agent's environment, which the caller may still want."""
        self._evaluator.close()

    def prepare(self) -> None:
        """For a run at step 0."""
        take_first_weights(self.agent)
        self.notices += map(notice, unused_settings(self.settings, self.agent, in_a_run=True))

    def load(self) -> None:
        path = self.folder.checkpoint
        state = read_archive(path, "checkpoint")
        if "run" not in state:
            raise InputError(f"{path} is an agent's checkpoint, not a run's")
        run = state["run"]
        began_with = validate(parse_settings(run["settings"], path))
        if difference := first_difference(began_with, self._stored, but="dataset"):
            raise InputError(
                f"{path} does not fit {self.folder.settings.name}: it was trained with {difference}"
            )
        saved = state["agent"]["memory"]
        if len(self.agent.memory) != saved["pinned"]:  # all that it holds yet is the dataset
            raise self._other_data(began_with)
        moved = began_with.dataset != self._stored.dataset
        single = saved["columns"]["steps"][: saved["pinned"]] == 1
        given = moved and logged_checksum(self.agent.memory, single)
        load_agent_state(self._loop, state["agent"], path)
        if moved and given != logged_checksum(self.agent.memory, single):
            raise self._other_data(began_with)
        self._metrics.load_state_dict(run["metrics"])
        self.best.load_state_dict(run["best"])
        if self._selves:
            self._selves.weights = [in_memory(weights) for weights in run["selves"]]
        self._evaluated_at = max(self.agent.history.eval_steps, default=0)
        self._started = time.monotonic() - run["seconds"]
        self._validations.load_state_dict(run["validations"])
        self.best.is_stale = run["best is stale"]
        self._require_eval_env(run["eval_env"])
        if run["broken off"]:
            cause = "an error broke a step off, so training goes on from new episodes"
            self.notices.append(notice(f"{cause} and will differ from an unbroken run"))

    def take_best_file(self) -> None:
        """On a resume. Whether an `eval_env` is the one of before, only playing it can tell."""
        with suppress(InputError):
            self.summary = self.folder.read_summary()
        self._require_eval_env(self.summary.get("eval_env"))
        self.best.take_file_if_better()
        self.best.is_stale |= self._extras.eval_env is not None

    def _require_eval_env(self, had_one: Any) -> None:
        if had_one and self._evaluator.exists and self._extras.eval_env is None:
            raise InputError(
                "the run picks its best weights on an eval_env, which it does not store; hand that "
                "over again in Python, as in resume(run_dir, eval_env=...)"
            )

    def _other_data(self, began_with: Settings) -> InputError:
        return InputError(
            f"the dataset {self._stored.dataset} does not hold the steps that the run was trained "
            f"on, which were in {began_with.dataset}"
        )

    def go(self, deadline: float) -> None:
        with deferred(*STOPS, *hangups()) as signals, self._log.taking_warnings():
            self._signals = self._evaluator.signals = signals
            try:
                self._begin()
                with suppress(Interrupted), self._saving_after_an_error(signals):
                    self._train(deadline)
                cause = "time limit" if time.monotonic() >= deadline else "callback"
                with deferred(signal.SIGINT) as more:  # an impatient Ctrl-C must not lose it all
                    self._save()
                signals += more
                with suppress(Interrupted):
                    if self._is_done():
                        self._finish()
                    elif not signals:
                        self._stop(cause, self._score_so_far(cause))
                if self.summary["status"] == "running":
                    self._stop(signal.Signals(signals[0]).name, {})
                self.folder.finish_writing()
            except BaseException as error:
                self._fail(error)
                if isinstance(error, SystemExit):  # whose code may well be 0
                    raise RunFailed(
                        f"something in the run called sys.exit({error.code!r})"
                    ) from error
                raise
            finally:
                self._board.close()

    @contextmanager
    def _saving_after_an_error(self, signals: list[int]) -> Iterator[None]:
        """Where the agent is whole. Otherwise the last checkpoint is the better one."""
        try:
            yield
        except KeyboardInterrupt:  # a second Ctrl-C, as when the environment hangs
            if not self._loop.safe_to_checkpoint:
                raise
            signals.append(signal.SIGINT)
        except (Exception, SystemExit) as error:
            if self._loop.safe_to_checkpoint and not isinstance(error, Interrupted | Diverged):
                try:
                    self._save()
                except Exception as another:  # the first is the one to tell
                    self._log.keep(f"no new checkpoint: {another!r}")
            raise

    def _fail(self, error: BaseException) -> None:
        if isinstance(error, InputError):
            error.in_mid_run = self.agent.steps > 0
        self._log.keep(f"failed at step {self.agent.steps:,}: {error!r}")
        if not isinstance(error, InputError):
            self._log.keep("".join(traceback.format_exception(error)).rstrip())
        if isinstance(error, Diverged):
            # The last weights may be finite, and yet far gone.
            lower = float(f"{self.settings.lr / 10:g}")
            command = self.folder.restart_command(or_last=False, lr=lower)
            self._log.say(f"training diverged; try again with a lower rate: {command}")
        elif not isinstance(error, InputError | FolderLost):
            self._log.say(f"when it is mended, go on with: {self.folder.resume_command}")
        with suppress(OSError):
            self._summarize("failed", error=without_secrets(f"{type(error).__name__}: {error}"))

    def _begin(self) -> None:
        self._metrics.write()  # rows from after the checkpoint will be earned again
        self._board.open(self._metrics.rows)
        self.best.write()
        self._summarize("running")
        settings, alg = self._stored, self.agent.alg
        backend = self._backend = self._loop.policy.greedy.adapter.describe_backend()
        if settings.actors:
            backend += f", {settings.actors} actor{'s' * (settings.actors > 1)}"
        self._log.say(
            f"{settings.env or settings.dataset} with {type(alg).__name__}, seed {settings.seed}, "
            f"backend {backend}: step {self.agent.steps:,} of {settings.steps:,}, "
            f"in {self.folder.path}"
        )
        if edited := follow_code(self.folder, self._code):
            self._log.say(notice(f"your code has changed since the run began: {edited[0]}"))
        for line in self.notices:
            self._log.say(line)

    def _train(self, deadline: float) -> None:
        agent, self._deadline = self.agent, deadline
        self._bar = Progress(agent.steps, self.settings.steps)
        self._save_at = time.monotonic() + self.settings.checkpoint_seconds
        self._plan()
        try:
            # A stop may have come between a step and its row.
            if not (self(agent) if agent.steps >= self.step else self._must_stop()):
                callbacks: list[Any] = [*self._callbacks, self]
                agent.fit(self.settings.steps - agent.steps, callbacks=callbacks, progress=False)
        finally:
            if sys.stderr.isatty():
                self._bar.show(agent.steps, agent.history, final=True)

    def is_urgent(self) -> bool:  # type: ignore[override]
        return bool(self._signals) or time.monotonic() >= self._pause_at

    def __call__(self, agent: Any) -> bool:
        evaluates = self._evaluation_is_due()
        if agent.steps >= self._row_at > self._metrics.last_step or evaluates:
            self._add_row(evaluates)
        if time.monotonic() >= self._pause_at or agent.steps >= self._row_at:
            if (now := self._loop.policy.greedy.adapter.describe_backend()) != self._backend:
                self._backend = now
                self._log.say(f"by step {agent.steps:,}, the backend is {now}")
            self._bar.show(agent.steps, agent.history)
        if time.monotonic() >= self._save_at:
            self._save()
            self._save_at = time.monotonic() + self.settings.checkpoint_seconds
        self._plan()
        return self._must_stop()

    def _plan(self) -> None:
        settings, last = self.settings, self._metrics.last_step
        periods = filter(None, (settings.log_every, settings.eval_every))
        self._row_at = min(settings.steps, *((last // n + 1) * n for n in periods))
        self.step = self.agent.steps if self._awaits_evaluation(last) else self._row_at
        soon = time.monotonic() + _SECONDS_BETWEEN_PROGRESS
        self._pause_at = min(self._deadline, self._save_at, soon)

    def _must_stop(self) -> bool:
        return self._is_done() or bool(self._signals) or time.monotonic() >= self._deadline

    def _awaits_evaluation(self, step: int) -> bool:
        period = self.settings.eval_every
        return self._evaluator.exists and step // period > self._evaluated_at // period

    def _evaluation_is_due(self) -> bool:
        """With no environment to score them in, the latest weights then count as the best."""
        steps, settings = self.agent.steps, self.settings
        if steps == self._metrics.last_step or steps == settings.steps:
            return steps > self._metrics.last_step
        if not self._evaluator.exists:
            return settings.eval_every > 0 and steps % settings.eval_every == 0
        return self._awaits_evaluation(steps) and self._evaluator.is_ready()

    def _add_row(self, evaluates: bool) -> None:
        agent, settings, eval_return = self.agent, self.settings, None
        if evaluates:
            self._require_finite_weights()
            eval_return = self._validate() if self._evaluator.exists else None
            self._evaluated_at = agent.steps
            if self._is_solved() or self.best.is_beaten_by(agent.steps, eval_return):
                self.best.take(agent.steps, eval_return, weights_of(self._loop))
        if settings.offline:
            self._look_at_q()
        totals = self._loop.policy.totals.state_dict()
        td_error = mean_td_error(self._loop)
        row = self._metrics.add_row(agent, totals, self._seconds(), eval_return, td_error)
        self._loop.policy.totals.own.clear()  # so that one NaN spoils only its own row
        if self.best.step == agent.steps:  # after the row, which a full disk must not lose
            self.best.write()
        self._board.add(row)
        self._diagnosis.after_row(row)
        if self._extras.on_row is not None:
            self._extras.on_row(dict(row))

    def _look_at_q(self) -> None:
        """Offline nothing acts, so the mean Q is that of some logged observations."""
        policy = self._loop.policy
        with globals_untouched(), muted():
            q = policy.greedy.q_values(spread_windows(self.agent.memory, 32)["obs"])
        best = np.concatenate([table.max(1) for table in policy.greedy.actions.tables(q, -np.inf)])
        policy.totals.decisions += len(best)
        policy.totals.best_q += float(best.sum())

    def _is_done(self) -> bool:
        return self._is_solved() or self._metrics.last_step >= self.settings.steps

    def _is_solved(self) -> bool:
        goal, confirmed = self.settings.stop_return, self._validations.confirmed
        return goal is not None and confirmed is not None and confirmed >= goal

    def _play_validation(self) -> Evaluation:
        return self._evaluator.play(episodes_of(VALIDATION, self.settings.eval_episodes))

    def _validate(self) -> float:
        """A signal may break it off, so all is played before anything is noted."""
        agent, best = self.agent, self.best
        if best.is_stale and best.weights:
            with trying(self._loop, best.weights):
                best.score = self._play_validation().mean
            best.write()
        best.is_stale, result = False, self._play_validation()
        confirmed = self._confirmed_return(result)
        if self._selves and (score := self._selves.play(self._evaluator.env())) is not None:
            self._loop.policy.totals.own.add(f"log:{COLUMN}", score, 1)
        self._validations.add(agent.steps, result)
        self._validations.confirmed = confirmed
        agent.history.eval_steps.append(agent.steps)
        agent.history.eval_returns.append(result.mean)
        self._log.keep(f"step {agent.steps:,}: evaluation {result}")
        self._diagnosis.after_evaluation(result)
        return result.mean

    def _confirmed_return(self, validation: Evaluation) -> float | None:
        """The low end of an interval on new episodes, since one of many evaluations is lucky."""
        goal, count = self.settings.stop_return, self.settings.eval_episodes
        if goal is None or validation.mean < goal:
            return None
        seed = seed_for("confirmation", self.agent.steps)
        result = self._evaluator.play(episodes_of(seed, max(count, _LEAST_TO_CONFIRM)))
        self._log.keep(f"step {self.agent.steps:,}: to confirm it, {result}")
        return max(min(result.returns), (result.interval or [-math.inf])[0])

    def _require_finite_weights(self) -> None:
        for name, array in self.agent.alg.model.state_dict().items():
            if not np.isfinite(array.numpy()).all():
                raise Diverged(f"the weight {name} is NaN or infinite")

    def _save(self) -> None:
        self._require_finite_weights()
        run = {
            "eval_env": self._extras.eval_env is not None,
            "broken off": self._loop.source.broken_off,
            "settings": self.settings_text,
            "metrics": self._metrics.state_dict(),
            "best": self.best.state_dict(),
            "best is stale": self.best.is_stale,
            "validations": self._validations.state_dict(),
            "seconds": self._seconds(),
            **({"selves": self._selves.weights} if self._selves else {}),
        }
        state, weights = {"agent": agent_state(self._loop), "run": run}, weights_of(self._loop)
        self.folder.write("checkpoint", lambda path: write_archive(path, "checkpoint", state))
        self.folder.write("last", lambda path: write_archive(path, "weights", weights))
        self._validations.write()
        self._summarize("running")

    def _stop(self, cause: str, score: dict[str, Any]) -> None:
        how = "" if self._loop.source.exact else ", from new episodes,"
        self._log.say(
            f"stopped at step {self.agent.steps:,} ({cause}); "
            f"go on{how} with: {self.folder.resume_command}"
        )
        self._summarize("stopped", stopped_by=cause, **score)

    def _finish(self) -> None:
        took = f"finished {self.agent.steps:,} steps in {self._seconds():.0f} s"
        if not self._loop.policy.totals.updates:
            took += (
                ", and nothing was learnt: no update was made (warmup_steps is "
                f"{self.agent.warmup_steps:,}), so raise steps"
            )
        if not self._evaluator.exists:
            why = "there is no environment" if self.settings.eval_every else "eval_every is 0"
            self._log.say(f"{took}; the policy was not scored, as {why}")
            self._summarize("finished")
            return
        score = self._final_score(with_baselines=True)
        against = " against random play" if self._selves else ""
        if self.settings.eval_env_args or self._extras.eval_env is not None:
            against += " in the validation environment"
        policy = "best" if self._loop.policy.totals.updates else "untrained"
        self._log.say(f"{took}; the {policy} policy scores {score.headline()}{against}")
        for line in score.comparisons():
            self._log.say(line)
        status = "finished" if self.agent.steps >= self.settings.steps else "solved"
        self._summarize(status, **score.summary())

    def _score_so_far(self, cause: str) -> dict[str, Any]:
        """A time limit leaves no time for baselines."""
        if self.best.score is None or not self._evaluator.exists:
            return {}
        score = self._final_score(with_baselines=cause == "callback")
        self._log.say(f"so far, the best policy scores {score.headline()}")
        for line in score.comparisons() if score.baselines else ():
            self._log.say(line)
        return score.summary()

    def _final_score(self, with_baselines: bool) -> FinalScore:
        """The score that picked the best weights flatters them, so they play new episodes."""
        budget = with_baselines * (self.agent.steps + self._validations.steps_played) / 10
        with trying(self._loop, self.best.weights or weights_of(self._loop)):
            if self.settings.gamma is None:
                among = "its choice among the horizons" if self.settings.horizons else "the default"
                self._log.say(f"the policy's gamma is {self.agent.alg.gamma:g}, {among}")
            actions, least = self._loop.task.actions, self.settings.eval_episodes
            return final_score(self._evaluator, actions, least, budget, self._log.say)

    def _summarize(self, status: str, **extra: Any) -> None:
        self.summary = {
            "status": status,
            "steps": self.agent.steps,
            "seconds": round(self._seconds(), 3),
            "eval_mean": None,
            "best_step": self.best.step,
            "best_validation": self.best.score,
            "longest_episode": longest_episode(self._loop),
            "eval_env": self._extras.eval_env is not None,
            "updates": self._loop.policy.totals.updates,
            "reward_scale": self._loop.learner.scales.reward_scale or 1.0,
            "gamma": getattr(self.agent.alg, "gamma", None),
            "backend": backend_of(self.agent.alg),
            "parl_dqn": __version__,
            **extra,
        }
        self.folder.write_summary(**self.summary)

    def _seconds(self) -> float:
        return time.monotonic() - self._started
