"""`train` and `resume`, for Python and for the command line alike."""

import math
import signal
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parl_dqn._common.errors import InputError, Terminated, positive_number
from parl_dqn._common.files import PathLike
from parl_dqn._common.shell import called_from, from_python, option
from parl_dqn.env.make import is_env_object
from parl_dqn.runs.exit_codes import exit_code
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.presets import resolve, with_preset
from parl_dqn.settings.schema import validate


@dataclass(frozen=True)
class RunResult:
    """A run's folder, its summary.json, and the agent as training left it."""

    path: Path
    summary: dict[str, Any]
    agent: Any

    def __fspath__(self) -> str:
        """So it serves wherever a run folder does."""
        return str(self.path)


@called_from("python")
def train(
    env: Any,
    out: PathLike | None = None,
    *,
    callbacks: Iterable[Callable[[Any], Any]] = (),
    on_row: Callable[[dict[str, Any]], Any] | None = None,
    max_minutes: float | None = None,
    eval_env: Any = None,
    **settings: Any,
) -> RunResult:
    """Trains an agent in a new run folder. The result has `path`, `summary` and `agent`.

    Args:
        env: An id, a class, a function, "file.py:Class", or an environment. Offline, it may be
            None.
        out: The folder; by default a new one under ./runs.
        callbacks: Each gets the agent after every step, and stops the run by returning True.
        on_row: Gets each row of metrics.csv, as a dict.
        max_minutes: After that long, it saves and stops.
        eval_env: One to evaluate on, given as `env` is. It gets the same wrappers and history.
        **settings: Any of `Settings`, on top of the environment's preset.
    """
    deadline = _deadline(max_minutes)

    def start(given: Mapping[str, Any]) -> Any:
        resolved = resolve(given)
        if resolved.env is None and not resolved.offline:
            call = 'train("CartPole-v1")' if from_python() else "parl-dqn train CartPole-v1"
            raise InputError(f"name an environment, as in: {call}")
        folder = RunFolder(out) if out else RunFolder.fresh(resolved)
        folder.require_unused()

        # Only now, so that a wrong call does not wait for Paddle.
        from parl_dqn.runs import starting

        extras = starting.Extras(callbacks, on_row, eval_env)
        return starting.start(resolved, folder, deadline, extras)

    return _result(with_preset(start, settings if env is None else {**settings, "env": env}))


@called_from("python")
def resume(
    run_dir: PathLike,
    *,
    callbacks: Iterable[Callable[[Any], Any]] = (),
    on_row: Callable[[dict[str, Any]], Any] | None = None,
    max_minutes: float | None = None,
    eval_env: Any = None,
    **changes: Any,
) -> RunResult:
    """Goes on with a run, from its checkpoint.

    Args:
        run_dir: The run's folder.
        callbacks: As in `train`.
        on_row: As in `train`.
        max_minutes: As in `train`.
        eval_env: As in `train`. A run that had one needs it again.
        **changes: `steps` (the new total) and the other settings that may change in mid-run;
            `dataset`, if it has moved; and any environment, class, other object or secret that
            `train` was given, since a run stores none.
    """
    deadline, folder = _deadline(max_minutes), RunFolder(run_dir)
    validate({**dict(folder.read_settings()), **changes})
    if "steps" in changes:  # exactly that many, unless a stop is asked for again
        changes.setdefault("stop_return", None)

    from parl_dqn.runs import starting

    extras = starting.Extras(callbacks, on_row, eval_env)
    return _result(starting.go_on(folder, deadline, extras, **changes))


def _result(run: Any) -> RunResult:
    """A signal was put off until the run was saved. The caller's program must still get it."""
    if (code := exit_code(run.summary)) and not is_env_object(run.settings.env):
        run.agent.env.close()
    if code == 128 + signal.SIGINT:
        raise KeyboardInterrupt
    if code:
        raise Terminated(code)
    return RunResult(run.folder.path, run.summary, run.agent)


def _deadline(minutes: float | None) -> float:
    if minutes is None:
        return math.inf
    return time.monotonic() + 60 * positive_number(option("max_minutes"), minutes)
