"""What a worker does with a trial. Paddle is imported only there, on first use."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.failures import failure_of
from parl_dqn._common.files import write_text
from parl_dqn._common.secrets import hide_secrets
from parl_dqn.settings.schema import CHANGEABLE, PARTS, Settings, values_of
from parl_dqn.state.archive import require_version
from parl_dqn.sweeps.plan import SCORES_NAME, Trial

SCORES_VERSION = 1
OUTPUT_NAME = "output.log"


@dataclass(frozen=True)
class Scores:
    """Mean returns of a run's best and last weights, over the same new episodes."""

    best: float
    last: float
    episodes: int
    steps: int
    seconds: float  # of training


def check_trial(trial: Trial) -> list[str]:
    """Builds the run, and so meets what only the environment or the algorithm can refuse.

    It returns the notices.
    """
    from parl_dqn.runs.training import Run

    run = Run(trial.settings, trial.folder)
    if not trial.folder.checkpoint.exists():
        run.prepare()
    run.close()
    run.agent.env.close()
    return run.notices


def import_own_code(settings: Settings) -> None:
    """What has been imported goes to a cluster. A fault is met again, and logged, by its runs."""
    if any(":" in str(value) for value in values_of(settings, "env", "wrappers", *PARTS).values()):
        from parl_dqn.runs.factory import light_agent

        try:
            light_agent(settings).env.close()
        except InputError:
            raise
        except Exception:
            return


def run_trial(trial: Trial, episodes: int) -> Scores:
    """Does whatever is left of training and scoring."""
    trial.path.mkdir(parents=True, exist_ok=True)
    with _output_into(trial.path / OUTPUT_NAME):
        if not _is_trained(trial):
            _train(trial)
        summary = trial.folder.read_summary()
        best, last = (_score(trial, weights, episodes) for weights in ("best", "last"))
        scores = Scores(best, last, episodes, summary["steps"], summary["seconds"])
        stored = {"format_version": SCORES_VERSION, **asdict(scores)}
        write_text(trial.path / SCORES_NAME, json.dumps(stored, indent=2) + "\n")
        return scores


def stored_scores(trial: Trial, episodes: int) -> Scores | None:
    """None if the trial has work left. Scores that are damaged or out of date are made again."""
    path = trial.path / SCORES_NAME
    try:
        stored = json.loads(path.read_bytes())
        version = stored.pop("format_version")
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return None
    require_version(path, version, SCORES_VERSION)
    if stored.keys() != Scores.__annotations__.keys() or not _is_trained(trial):
        return None
    scores, steps = Scores(**stored), trial.folder.read_summary()["steps"]
    return scores if (scores.episodes, scores.steps) == (episodes, steps) else None


def _is_trained(trial: Trial) -> bool:
    folder, wanted = trial.folder, trial.settings
    try:
        summary, stored = folder.read_summary(), folder.read_settings()
    except InputError:  # training writes the summary anew, or names what is wrong
        return False
    if summary["status"] == "solved":
        return stored.stop_return == wanted.stop_return
    return summary["status"] == "finished" and summary["steps"] == wanted.steps


def _train(trial: Trial) -> None:
    from parl_dqn.runs.starting import go_on, start

    (trial.path / SCORES_NAME).unlink(missing_ok=True)
    if trial.folder.settings.exists():
        changes = values_of(trial.settings, *CHANGEABLE) | _with_secrets(trial.settings)
        run = go_on(trial.folder, **changes)
    else:
        run = start(trial.settings, trial.folder)
    run.agent.env.close()
    if run.summary["status"] == "stopped":
        raise InterruptedError(f"stopped by {run.summary['stopped_by']}")


def _score(trial: Trial, weights: str, episodes: int) -> float:
    from parl_dqn.runs.factory import load_agent

    settings = trial.settings
    agent = load_agent(trial.path, weights, **_with_secrets(settings))
    result = agent.evaluate(
        agent.env,
        episodes,
        seed=settings.seed,
        epsilon=settings.eval_epsilon,
        max_steps=settings.eval_max_steps,
    )
    agent.env.close()
    return result.mean


def _with_secrets(settings: Settings) -> dict[str, Any]:
    """Those settings that the run's folder does not have in full."""
    return {name: value for name, value in settings if hide_secrets(value) != value}


@contextmanager
def _output_into(path: Path) -> Iterator[None]:
    """By file descriptor, so that the last words of a library that crashes are kept too."""
    with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
        before = {number: os.dup(number) for number in (1, 2)}
        try:
            for number in before:
                os.dup2(file.fileno(), number)
            yield
        except InterruptedError:
            raise
        except Exception as error:
            file.write(failure_of(error).details)
            raise
        finally:
            for number, copy in before.items():
                (sys.stdout if number == 1 else sys.stderr).flush()
                os.dup2(copy, number)
                os.close(copy)
