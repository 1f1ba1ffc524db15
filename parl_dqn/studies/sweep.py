"""A sweep: trials are checked, handed to workers, and summed up in a report."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from statistics import fmean

from parl_dqn._common.errors import InputError, RunFailed, Terminated, import_extra
from parl_dqn._common.failures import Failure
from parl_dqn._common.machine import usable_cores
from parl_dqn._common.shell import option
from parl_dqn._common.signals import STOPS, Stopped, deferred
from parl_dqn._common.workers import LocalWorkers, Workers
from parl_dqn.evaluation.digits import score_text
from parl_dqn.runs.code_digest import digest_of
from parl_dqn.runs.code_file import edits_since, follow_code
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.presets import PresetFound
from parl_dqn.settings.stored import storable
from parl_dqn.studies.comparison import require_reference
from parl_dqn.studies.differences import setting_texts
from parl_dqn.studies.held_out import HeldOut
from parl_dqn.studies.kept_presets import keep_presets
from parl_dqn.studies.metric import Metric
from parl_dqn.studies.plan import Trial, one_of_each, require_fitting_folder
from parl_dqn.studies.report import Report, report, require_room_for_tables
from parl_dqn.studies.scores import NAME as SCORES_NAME
from parl_dqn.studies.scores import Scores
from parl_dqn.studies.study_file import Row, Study, joined_rows, read_study
from parl_dqn.studies.trial import (
    OUTPUT_NAME,
    check_trial,
    identify,
    import_own_code,
    run_baseline,
    run_trial,
    scores_again,
    stored_scores,
)
from parl_dqn.viewing.figures import require_replaceable_plot


@dataclass(frozen=True)
class Judging:
    """How the policies of a study are compared."""

    test: HeldOut
    metric: Metric
    reference: str | None
    lang: str


def workers_for(trials: Sequence[Trial], count: int | None, ray_address: str | None) -> Workers:
    """Without a `count`, as many as the cores of this machine, or of the cluster, have room for."""
    cores = max((trial.settings.threads or 1) + trial.settings.actors for trial in trials)
    if ray_address is None:
        return LocalWorkers(count or max(1, usable_cores() // cores))
    if any(trial.settings.actors for trial in trials):
        raise InputError("a sweep on a cluster spreads whole runs over it, so they take no actors")
    import_extra("ray", "ray")
    from parl_dqn.distributed.sweep_workers import RayWorkers

    for trial in one_of_each(trials):
        import_own_code(trial)
    gpu = any(trial.settings.device != "cpu" for trial in trials)
    return RayWorkers(ray_address, count, cores, gpu)


@contextmanager
def working(workers: Workers) -> Iterator[None]:
    """It closes them. A signal is put off until their runs are saved, and then raised."""
    try:
        with deferred(*STOPS, raising=True), closing(workers):
            yield
    except Stopped as stop:
        say("stopped; the same command goes on from here")
        if stop.args[0] == signal.SIGINT:
            raise KeyboardInterrupt from None
        raise Terminated(128 + stop.args[0]) from None


def run_sweep(trials: Sequence[Trial], out: Path, workers: Workers, judging: Judging) -> Report:
    """`trials` has the baselines too. Nothing is written until all has been checked."""
    require_sweep_folder(out)
    require_room_for_tables(out)
    require_replaceable_plot(out / "sweep.png")
    for trial in (trial for trial in trials if trial.policy is None):
        require_fitting_folder(trial)
    trials = keyed(identified(trials, workers), judging.test)
    runs = [trial for trial in trials if trial.policy is None]
    for trial in runs:
        require_same_code(trial)
    _study_with(trials, out, judging)
    left = [trial for trial in runs if stored_scores(trial) is None]
    to_do = {trial.path for trial in left}
    baselines = [trial for trial in trials if trial.policy is not None]
    check_each_variant([*left, *baselines], workers, judging)

    with RunFolder(out).locked():
        if is_stale := _are_stale([run for run in runs if run.path not in to_do], workers, judging):
            say("a finished run now scores otherwise, as after an edit to data; all play again")
            left = runs
        say(f"{len(runs)} runs in {out}, {len(left)} of them left to do")
        keep_presets(out, {str(trial.settings.preset): trial.preset for trial in runs})
        for trial in runs:
            take_up_folder(trial)
        _study_with(trials, out, judging, is_stale).write(out)
        for trial in runs if is_stale else ():
            (trial.path / SCORES_NAME).unlink(missing_ok=True)
        failures = []
        results = workers.map(partial(run_trial, test=judging.test), left)
        for done, (trial, outcome) in enumerate(results, len(runs) - len(left) + 1):
            failures += [(trial, outcome)] * isinstance(outcome, Failure)
            say(f"[{done}/{len(runs)}] {trial}: {_describe(outcome, judging.metric)}")
        # They play at each sweep, since nothing tells whether a rule or its data has changed.
        play = partial(run_baseline, test=judging.test, longest_episode=_longest_episode(runs))
        failures += [pair for pair in workers.map(play, baselines) if isinstance(pair[1], Failure)]
        for trial, failure in failures:
            say(f"{trial}: failed: {failure.cause}; see {trial.path / OUTPUT_NAME}")
        result = report(out, lang=judging.lang)
    print(result.text, end="", flush=True)
    say(f"wrote {', '.join(path.name for path in result.files)} in {out}")
    if failures:
        raise RunFailed(
            f"{len(failures)} of {len(trials)} runs failed; the same command tries them again"
        )
    return result


def require_sweep_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, not a folder")
    if RunFolder(out).summary.exists():
        raise InputError(f"{out} holds a single run; choose another {option('out')}")


def identified(trials: Sequence[Trial], workers: Workers) -> list[Trial]:
    """With the digests of their code, which the workers take before they have run any of it."""
    unknown = one_of_each([trial for trial in trials if trial.code is None])
    found = {}
    for trial, outcome in workers.map(identify, unknown):
        if isinstance(outcome, Failure):
            raise InputError(f"{trial.variant}: {outcome.cause}")
        found[trial.variant] = dict(zip(("code", "env_digest"), outcome))
    return [replace(trial, **found.get(trial.variant, {})) for trial in trials]


def keyed(trials: Sequence[Trial], test: HeldOut) -> list[Trial]:
    digest = test.digest()
    return [replace(trial, test=digest_of([digest, trial.env_digest])) for trial in trials]


def require_same_code(trial: Trial) -> None:
    """A run that failed may well be why the code was edited. It starts anew."""
    if (edited := edits_since(trial.folder, trial.code or {})) and not _has_failed(trial):
        folder = trial.path.parent if trial.path.name.startswith("seed") else trial.path
        raise InputError(
            f"{trial.path} was trained with other code, as {edited[0]} has changed; choose another "
            f"{option('out')}, or delete {folder} to train it again. If that cannot change the "
            f"result, delete the {trial.folder.code.name} of its runs"
        )


def take_up_folder(trial: Trial) -> None:
    """After `require_same_code`. A run that does not know its code is taken to have this one."""
    if edits_since(trial.folder, trial.code or {}):
        names = (trial.path.with_name(f".{trial.path.name}-failed-{n}") for n in count(1))
        trial.path.rename(next(name for name in names if not name.exists()))
    elif trial.folder.settings.exists():
        follow_code(trial.folder, trial.code or {})


def check_each_variant(trials: Sequence[Trial], workers: Workers, judging: Judging) -> None:
    """Only bad input refuses a run. Any other fault is met again, and logged, by the run itself."""
    check = partial(check_trial, test=judging.test, metric=judging.metric)
    for trial, outcome in workers.map(check, one_of_each(trials)):
        if isinstance(outcome, PresetFound):
            raise outcome
        if isinstance(outcome, Failure) and (outcome.bad_input or trial.policy is not None):
            raise InputError(f"{trial.variant}: {outcome.cause}")
        for line in outcome if isinstance(outcome, list) else ():
            say(f"{trial.variant}: {line}")


def _are_stale(finished: Sequence[Trial], workers: Workers, judging: Judging) -> bool:
    again = partial(scores_again, test=judging.test, metric=judging.metric)
    return False in [outcome for _, outcome in workers.map(again, one_of_each(finished))]


def _has_failed(trial: Trial) -> bool:
    with suppress(InputError):
        return trial.folder.read_summary()["status"] == "failed"
    return False


def _longest_episode(runs: Sequence[Trial]) -> int:
    lengths = [0]
    for trial in runs:
        with suppress(InputError):
            lengths.append(trial.folder.read_summary().get("longest_episode", 0))
    return max(lengths)


def _study_with(trials: Sequence[Trial], out: Path, judging: Judging, stale: bool = False) -> Study:
    """With `stale`, the earlier rows were scored on other data."""
    rows: dict[str, Row] = {}
    for trial in trials:
        if trial.variant not in rows:
            is_baseline = trial.policy is not None
            settings, name = setting_texts(trial.settings, is_baseline), trial.name or trial.variant
            own = dict(trial.choice), is_baseline, trial.key, trial.test, digest_of(trial.code)
            rows[trial.variant] = Row(trial.variant, [], settings, name, *own)
        rows[trial.variant].folders.append(trial.path.relative_to(out).as_posix())
    earlier, first = read_study(out), trials[0]
    kept = [replace(row, test=None) if stale else row for row in earlier.rows] if earlier else []
    joined = joined_rows(kept, [*rows.values()], out)
    require_reference(judging.reference, [row for row in joined if row.test == first.test])
    env = str(storable(first.settings).env).removeprefix("__main__:")
    test, metric = judging.test, str(judging.metric) if judging.metric.is_named else None
    facts = test.cases is not None, [*test.env_args], metric, judging.reference
    return Study(env, joined, first.test, *facts)


def _describe(outcome: Scores | Failure, metric: Metric) -> str:
    if isinstance(outcome, Failure):
        return f"failed: {outcome.cause}"
    with suppress(InputError):  # the report tells what is missing
        best, last = (score_text(fmean(metric.of(x, ""))) for x in (outcome.best, outcome.last))
        return f"best {best}, last {last}, {outcome.seconds:.0f} s"
    return f"{outcome.seconds:.0f} s"


def say(message: str) -> None:
    """Beside the table, not in it. A closed terminal is no reason to lose a sweep."""
    with suppress(OSError):
        print(message, file=sys.stderr, flush=True)
