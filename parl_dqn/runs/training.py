"""A run: training in a folder, so that it survives being stopped in any way."""

import signal
import sys
import time
import traceback
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from parl_dqn import __version__
from parl_dqn._common.errors import Diverged, InputError, RunFailed
from parl_dqn._common.means import muted
from parl_dqn._common.secrets import without_secrets
from parl_dqn._common.signals import STOPS, deferred, hangups
from parl_dqn.agents.checkpoint import agent_state, load_agent_state
from parl_dqn.agents.compatibility import evaluation_env
from parl_dqn.agents.dqn_agent import checked_callbacks, loop_of
from parl_dqn.agents.evaluation import Evaluation
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.agents.progress import Progress
from parl_dqn.agents.scaling import spread_observations
from parl_dqn.agents.weights import trying, weights_of
from parl_dqn.env.layers import single_env_in
from parl_dqn.env.make import is_env_object
from parl_dqn.memory.replay import sample_slots
from parl_dqn.runs.best import Best
from parl_dqn.runs.board import Board
from parl_dqn.runs.diagnosis import Diagnosis
from parl_dqn.runs.earlier_selves import COLUMN, EarlierSelves
from parl_dqn.runs.factory import build_agent, take_first_weights
from parl_dqn.runs.folder import FolderLost, RunFolder
from parl_dqn.runs.log import Log, notice
from parl_dqn.runs.metrics import Metrics
from parl_dqn.settings.environments import single_env
from parl_dqn.settings.file import parse_settings, settings_text
from parl_dqn.settings.schema import Settings, first_difference, validate
from parl_dqn.settings.unused import unused_settings
from parl_dqn.sources.info_log import InfoLog
from parl_dqn.sources.offline import NoEnv
from parl_dqn.state.archive import read_archive, require_storable, write_archive

_SECONDS_BETWEEN_PROGRESS = 0.5
_ROWS_AT_ONCE = 256


class Extras(NamedTuple):
    """What only Python can hand to a run. `commands.train` describes them."""

    callbacks: Any = ()
    on_row: Callable[[dict[str, Any]], Any] | None = None
    eval_env: Any = None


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
    """`stored` are the settings as the folder has them, if those name objects in `settings`."""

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
        self._board = Board(folder, settings.visualdl)
        with warnings.catch_warnings(record=True) as caught:  # for the log, once there is one
            self.agent = build_agent(settings)
            self._loop = loop_of(self.agent)
            self._eval_env = _Interruptible(self._env_to_evaluate_on())
            require_storable(agent_state(self._loop))  # now, and not when the first one is due
            self._selves = EarlierSelves(self.agent) if self._loop.source.is_game else None
        self._can_evaluate = not isinstance(self._eval_env.env, NoEnv)
        self.notices = [*dict.fromkeys(notice(warning.message) for warning in caught)]
        if settings.log_info:
            source, own = self._loop.source, self._loop.policy.totals.own
            source.info_log = InfoLog(settings.log_info, source.envs, own)
        self._log = Log(folder)
        self._metrics = Metrics(folder, settings.log_info)
        self._diagnosis = Diagnosis(self._loop, settings, self._metrics)
        self.best = Best(folder)
        self._started = time.monotonic()
        self.summary: dict[str, Any] = {}

    def _env_to_evaluate_on(self) -> gymnasium.Env:
        settings, given = self.agent.settings, self._extras.eval_env
        if given is not None:
            changes = {"env": given, "env_args": {}}
            return evaluation_env(
                single_env(settings.model_copy(update=changes)), self._loop.source
            )
        if settings.env is not None and not is_env_object(settings.env):
            return single_env(settings)
        # An object cannot be made again, so evaluation borrows it.
        if (env := single_env_in(self.agent.env)) is None:
            raise InputError("evaluation needs a single environment, so pass one as eval_env")
        return env

    def prepare(self) -> None:
        """For a run at step 0."""
        take_first_weights(self.agent)
        self.notices += map(notice, unused_settings(self.settings, self.agent, in_a_run=True))

    def load(self) -> None:
        path = self.folder.checkpoint
        state = read_archive(path, "checkpoint")
        if "run" not in state:
            raise InputError(f"{path} is an agent's checkpoint, not a run's")
        began_with = validate(parse_settings(state["run"]["settings"], path))
        if difference := first_difference(began_with, self._stored, but="dataset"):
            raise InputError(
                f"{path} does not fit {self.folder.settings.name}: it was trained with {difference}"
            )
        logged = np.arange(len(self.agent.memory))  # all that it holds yet is the dataset
        if len(logged) != state["agent"]["memory"].get("pinned", 0):
            raise self._other_data(began_with)
        given = self._checksum(logged) if began_with.dataset != self._stored.dataset else None
        load_agent_state(self._loop, state["agent"], path)
        if given is not None and given != self._checksum(logged):
            raise self._other_data(began_with)
        self._metrics.load_state_dict(state["run"]["metrics"])
        self.best.load_state_dict(state["run"]["best"])
        if self._selves:
            self._selves.weights = [_copied(weights) for weights in state["run"]["selves"]]
        self._started = time.monotonic() - state["run"]["seconds"]
        if state["run"].get("eval_env") and self._extras.eval_env is None:
            self.notices.append(
                notice("it was trained with an eval_env, and now evaluates without")
            )
        if state["run"].get("broken off"):
            cause = "an error broke a step off, so training goes on from new episodes"
            self.notices.append(notice(f"{cause} and will differ from an unbroken run"))

    def _checksum(self, slots: np.ndarray) -> int:
        total = 0
        for part in np.array_split(slots, len(slots) // _ROWS_AT_ONCE + 1):
            for column in sample_slots(self.agent.memory, part)[:5]:
                total = zlib.crc32(column.tobytes(), total)
        return total

    def _other_data(self, began_with: Settings) -> InputError:
        return InputError(
            f"the dataset {self._stored.dataset} does not hold the steps that the run was trained "
            f"on, which were in {began_with.dataset}"
        )

    def go(self, deadline: float) -> None:
        with deferred(*STOPS, *hangups()) as signals, self._log.taking_warnings():
            self._eval_env.signals = signals
            try:
                self._begin()
                cause = "time limit"
                with suppress(_Interrupted), self._saving_after_an_error(signals):
                    cause = "callback" if self._train(deadline, signals) else cause
                with deferred(signal.SIGINT) as more:  # an impatient Ctrl-C must not lose it all
                    self._save()
                signals += more
                with suppress(_Interrupted):
                    if self._is_done():
                        self._finish()
                if self.summary["status"] == "running":
                    self._stop(signal.Signals(signals[0]).name if signals else cause)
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
            if not self._loop.whole:
                raise
            signals.append(signal.SIGINT)
        except (Exception, SystemExit) as error:
            if self._loop.whole and not isinstance(error, _Interrupted | Diverged):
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
        for line in self.notices:
            self._log.say(line)

    def _train(self, deadline: float, signals: list[int]) -> bool:
        """Whether a callback stopped it."""
        agent, settings, called_off = self.agent, self.settings, False
        bar = Progress(agent.steps, settings.steps)
        save_at = time.monotonic() + settings.checkpoint_seconds

        def must_pause() -> bool:
            return bool(signals) or time.monotonic() >= pause_at

        try:
            while not (self._is_done() or signals or called_off or time.monotonic() >= deadline):
                # Counted from the last row, since a stop may have come between a step and its row.
                periods, last = (settings.log_every, settings.eval_every), self._metrics.last_step
                row_at = min(settings.steps, *((last // n + 1) * n for n in periods))
                pause_at = min(deadline, save_at, time.monotonic() + _SECONDS_BETWEEN_PROGRESS)
                called_off = self._loop.run(row_at - agent.steps, self._callbacks, pause=must_pause)
                if (now := self._loop.policy.greedy.adapter.describe_backend()) != self._backend:
                    self._backend = now
                    self._log.say(f"by step {agent.steps:,}, the backend is {now}")
                if agent.steps == row_at:
                    self._add_row()
                bar.show(agent.steps, agent.history)
                if time.monotonic() >= save_at:
                    self._save()
                    save_at = time.monotonic() + settings.checkpoint_seconds
        finally:
            if sys.stderr.isatty():
                bar.show(agent.steps, agent.history, final=True)
        return called_off

    def _add_row(self) -> None:
        agent, settings = self.agent, self.settings
        due = agent.steps % settings.eval_every == 0 or agent.steps == settings.steps
        eval_return = None
        if due:
            self._require_finite_weights()
            eval_return = self._score() if self._can_evaluate else None
            if self.best.is_beaten_by(agent.steps, eval_return):
                self.best.take(agent.steps, eval_return, weights_of(self._loop))
                self.best.write()
        if settings.offline:
            self._look_at_q()
        totals = self._loop.policy.totals.state_dict()
        row = self._metrics.add_row(agent, totals, self._seconds(), eval_return)
        self._loop.policy.totals.own.clear()  # so that one NaN spoils only its own row
        self._board.add(row)
        self._diagnosis.after_row(row)
        if self._extras.on_row is not None:
            self._extras.on_row(dict(row))

    def _look_at_q(self) -> None:
        """Offline nothing acts, so the mean Q is that of some logged observations."""
        policy = self._loop.policy
        with globals_untouched(), muted():
            q = policy.greedy.q_values(spread_observations(self.agent.memory, 32))
        best = np.concatenate([table.max(1) for table in policy.greedy.actions.tables(q, -np.inf)])
        policy.totals.decisions += len(best)
        policy.totals.best_q += float(best.sum())

    def _is_done(self) -> bool:
        goal, best, step = self.settings.stop_return, self.best, self._metrics.last_step
        reached = goal is not None and best.score is not None and best.score >= goal
        # After a kill, the best weights may be from a step that it has yet to reach again.
        return (reached and step >= (best.step or 0)) or step >= self.settings.steps

    def _evaluate(self, seed: int | None = None) -> Evaluation:
        settings = self.settings
        return self.agent.evaluate(
            self._eval_env,
            settings.eval_episodes,
            seed=seed,
            epsilon=settings.eval_epsilon,
            max_steps=settings.eval_max_steps,
        )

    def _score(self) -> float:
        agent, result = self.agent, self._evaluate()
        if self._selves and (score := self._selves.play(self._eval_env)) is not None:
            self._loop.policy.totals.own.add(f"log:{COLUMN}", score, 1)
        agent.history.eval_steps.append(agent.steps)
        agent.history.eval_returns.append(result.mean)
        self._log.keep(f"step {agent.steps:,}: evaluation {result}")
        self._diagnosis.after_evaluation(result)
        return result.mean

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
            "seconds": self._seconds(),
            **({"selves": self._selves.weights} if self._selves else {}),
        }
        state, weights = {"agent": agent_state(self._loop), "run": run}, weights_of(self._loop)
        self.folder.write("checkpoint", lambda path: write_archive(path, "checkpoint", state))
        self.folder.write("last", lambda path: write_archive(path, "weights", weights))
        self._summarize("running")

    def _stop(self, cause: str) -> None:
        how = "" if self._loop.source.exact else ", from new episodes,"
        self._log.say(
            f"stopped at step {self.agent.steps:,} ({cause}); "
            f"go on{how} with: {self.folder.resume_command}"
        )
        self._summarize("stopped", stopped_by=cause)

    def _finish(self) -> None:
        took = f"finished {self.agent.steps:,} steps in {self._seconds():.0f} s"
        if not self._loop.policy.totals.updates:
            took += (
                ", and nothing was learnt: no update was made (warmup_steps is "
                f"{self.agent.warmup_steps:,}), so raise steps"
            )
        if not self._can_evaluate:
            self._log.say(f"{took}; there is no environment to score the policy in")
            self._summarize("finished")
            return
        # The score that picked the best weights flatters them, so they play new episodes.
        with trying(self._loop, self.best.weights or weights_of(self._loop)):
            result = self._evaluate(seed=self.settings.seed)
        against = " against random play" if self._selves else ""
        policy = "best" if self._loop.policy.totals.updates else "untrained"
        self._log.say(f"{took}; the {policy} policy scores {result}{against}")
        status = "finished" if self.agent.steps >= self.settings.steps else "solved"
        self._summarize(status, eval_mean=result.mean, eval_std=result.std)

    def _summarize(self, status: str, **extra: Any) -> None:
        self.summary = {
            "status": status,
            "steps": self.agent.steps,
            "seconds": round(self._seconds(), 3),
            "eval_mean": self.best.score,
            "best_step": self.best.step,
            "updates": self._loop.policy.totals.updates,
            "reward_scale": self._loop.learner.reward_scale or 1.0,
            "backend": getattr(self.agent.alg, "backend", "paddle"),
            "parl_dqn": __version__,
            **extra,
        }
        self.folder.write_summary(**self.summary)

    def _seconds(self) -> float:
        return time.monotonic() - self._started


def _copied(weights: dict[str, Any]) -> dict[str, np.ndarray]:
    """A mapped array would keep the old file on the disk."""
    return {name: np.array(array) for name, array in weights.items()}
