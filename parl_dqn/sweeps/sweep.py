"""A sweep: trials are checked, handed to workers, and summed up in a table and a picture."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from parl_dqn._common.errors import InputError, import_extra
from parl_dqn._common.failures import Failure
from parl_dqn._common.files import write_text
from parl_dqn._common.machine import usable_cores
from parl_dqn._common.own_files import require_replaceable
from parl_dqn._common.signals import STOPS, Stopped, deferred
from parl_dqn._common.workers import LocalWorkers, Workers
from parl_dqn.runs.folder import RunFolder
from parl_dqn.sweeps.kept_presets import keep_presets
from parl_dqn.sweeps.plan import Trial, require_fitting_folder
from parl_dqn.sweeps.table import is_report, report_text, score_text
from parl_dqn.sweeps.trial import (
    OUTPUT_NAME,
    Scores,
    check_trial,
    import_own_code,
    run_trial,
    stored_scores,
)
from parl_dqn.viewing.plot import plot_runs, require_replaceable_plot, save_figure

TABLE_NAME = "sweep.md"
PICTURE_NAME = "sweep.png"

Outcomes = dict[Path, Scores | Failure | None]  # by run folder; None while there is work left


def workers_for(trials: Sequence[Trial], count: int | None, ray_address: str | None) -> Workers:
    """Without a `count`, as many as the cores of this machine, or of the cluster, have room for."""
    cores = max((trial.settings.threads or 1) + trial.settings.actors for trial in trials)
    if ray_address is None:
        return LocalWorkers(count or max(1, usable_cores() // cores))
    if any(trial.settings.actors for trial in trials):
        raise InputError("a sweep on a cluster spreads whole runs over it, so they take no actors")
    import_extra("ray", "ray")
    from parl_dqn.distributed.sweep_workers import RayWorkers

    for trial in {trial.variant: trial for trial in trials}.values():
        import_own_code(trial.settings)
    gpu = any(trial.settings.device != "cpu" for trial in trials)
    return RayWorkers(ray_address, count, cores, gpu)


def sweep(trials: Sequence[Trial], out: Path, workers: Workers, episodes: int) -> int:
    """The exit code: 0, 1 if a run failed, or 128 + N after signal N. It closes `workers`."""
    require_sweep_folder(out)
    _require_room_for_report(out)
    for trial in trials:
        require_fitting_folder(trial)
    outcomes: Outcomes = {trial.path: stored_scores(trial, episodes) for trial in trials}
    left = [trial for trial in trials if outcomes[trial.path] is None]
    try:
        with deferred(*STOPS, raising=True), closing(workers):
            check_each_variant(left, workers)
            with RunFolder(out).locked():
                say(f"{len(trials)} runs in {out}, {len(left)} of them left to do")
                keep_presets(out, {str(t.settings.preset): t.preset for t in trials})
                results = workers.map(partial(run_trial, episodes=episodes), left)
                for done, (trial, outcome) in enumerate(results, len(trials) - len(left) + 1):
                    outcomes[trial.path] = outcome
                    say(f"[{done}/{len(trials)}] {trial}: {_describe(outcome)}")
                return _report(trials, outcomes, out, episodes)
    except Stopped as stop:
        return stopped(stop)


def stopped(stop: Stopped) -> int:
    say("stopped; the same command goes on from here")
    return 128 + stop.args[0]


def require_sweep_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, not a folder")
    if RunFolder(out).summary.exists():
        raise InputError(f"{out} holds a single run; choose another --out")


def _require_room_for_report(out: Path) -> None:
    require_replaceable(out / TABLE_NAME, "a sweep's table", is_report)
    require_replaceable_plot(out / PICTURE_NAME)


def check_each_variant(trials: Sequence[Trial], workers: Workers) -> None:
    """Only bad input refuses the sweep. Any other fault is met again, and logged, by its runs."""
    one_of_each = {trial.variant: trial for trial in trials}.values()
    for trial, outcome in workers.map(check_trial, one_of_each):
        if isinstance(outcome, Failure) and outcome.bad_input:
            raise InputError(f"{trial.variant}: {outcome.cause}")
        for line in outcome if isinstance(outcome, list) else ():
            say(f"{trial.variant}: {line}")


def _report(trials: Sequence[Trial], outcomes: Outcomes, out: Path, episodes: int) -> int:
    variants: dict[str, list[Scores | None]] = {}
    for trial in trials:
        outcome = outcomes[trial.path]
        variants.setdefault(trial.variant, []).append(
            outcome if isinstance(outcome, Scores) else None
        )
    text = report_text(str(trials[0].settings.env), episodes, variants)
    _require_room_for_report(out)  # again, as hours may have passed
    write_text(out / TABLE_NAME, text)
    print(text, end="", flush=True)

    scored = [trial for trial in trials if isinstance(outcomes[trial.path], Scores)]
    if scored:
        _draw(scored, out / PICTURE_NAME)
        say(f"wrote {out / TABLE_NAME} and {out / PICTURE_NAME}")
    failed = [trial for trial in trials if isinstance(outcomes[trial.path], Failure)]
    for trial in failed:
        say(f"{trial}: {_describe(outcomes[trial.path])}; see {trial.path / OUTPUT_NAME}")
    if failed:
        say(f"{len(failed)} of {len(trials)} runs failed; the same command tries them again")
    return 1 if failed else 0


def _draw(trials: Sequence[Trial], path: Path) -> None:
    figure = plot_runs([trial.path for trial in trials], ("return", "eval_return"))
    # Named as in the table: the plot's own labels list every setting that an algorithm brings.
    runs, labels = Counter(trial.variant for trial in trials), figure.legends[0].get_texts()
    if len(labels) == len(runs):  # variants that differ only in threads share a band
        for label, (variant, count) in zip(labels, runs.items()):
            label.set_text(f"{variant} (mean and range of {count} seeds)" if count > 1 else variant)
    save_figure(figure, path)


def _describe(outcome: Any) -> str:
    if isinstance(outcome, Failure):
        return f"failed: {outcome.cause}"
    return (
        f"best {score_text(outcome.best)}, last {score_text(outcome.last)}, {outcome.seconds:.0f} s"
    )


def say(message: str) -> None:
    """Beside the table, not in it. A closed terminal is no reason to lose a sweep."""
    with suppress(OSError):
        print(message, file=sys.stderr, flush=True)
