"""`sweep`, `tune` and `plot`, for Python and for the command line alike."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parl_dqn._common.arguments import unspelled
from parl_dqn._common.errors import InputError, whole_number
from parl_dqn._common.files import PathLike
from parl_dqn._common.shell import called_from, from_python, option
from parl_dqn.env.make import is_env_object
from parl_dqn.evaluation.episodes import MOST_EPISODES, checked_cases
from parl_dqn.settings.presets import resolve, with_preset
from parl_dqn.settings.schema import validate
from parl_dqn.settings.stored import storable
from parl_dqn.studies import choices
from parl_dqn.studies.held_out import HeldOut
from parl_dqn.studies.metric import Metric
from parl_dqn.studies.plan import default_out, plan_baselines, plan_trials
from parl_dqn.studies.report import Report, checked_language
from parl_dqn.studies.study_file import NAME, read_study
from parl_dqn.studies.sweep import Judging, run_sweep, workers_for, working
from parl_dqn.studies.tune import GROUP, Tuning
from parl_dqn.viewing.figures import save_figure
from parl_dqn.viewing.plot import plot_runs


@dataclass(frozen=True, repr=False)
class Tuned(Report):
    """The report of the winner's fresh runs. `best` has its values of the searched settings."""

    best: dict[str, Any]


@called_from("python")
def sweep(
    env: Any,
    out: PathLike | None = None,
    *,
    variants: Mapping[str, Any] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    baselines: Mapping[str, Any] | None = None,
    seeds: Iterable[int] | int | str = 5,
    episodes: int = 100,
    metric: str | None = None,
    test_env_args: Mapping[str, Any] | None = None,
    cases: Iterable[Any] | None = None,
    reference: str | None = None,
    algos: Sequence[Any] | None = None,
    lang: str = "en",
    workers: int | None = None,
    **settings: Any,
) -> Report:
    """Trains each variant on each seed, scores all on the same test episodes, and writes a report.

    Calling it again does only what is new. If runs have failed, it raises after the report.

    Args:
        env: An id, a class, a function or "file.py:Class".
        out: The folder; by default runs/ENV-sweep.
        variants: From each label to its settings, which go over `settings`.
        vary: From a setting to its values. Each variant is trained with every combination.
        baselines: From each label to a policy, as `evaluate` takes one.
        seeds: A list of seeds; or how many, from 0.
        episodes: How many test episodes.
        metric: A key of the last `info`, with a leading minus if less is better. By default, the
            return.
        test_env_args: They go over `env_args` in the test.
        cases: The `options` of one `reset` each. Each is tested once, in place of `episodes`.
        reference: The label of the row that the others are held against; by default the first.
        algos: Algorithms, each of which is a variant under its own name.
        lang: That of the report: "en" or "zh".
        workers: Runs at once; by default as many as there are cores.
        **settings: Any of `Settings`, for every run.
    """
    varied = choices.checked_varied(vary, seed=f"use {option('seeds')}")
    if "seed" in settings:
        raise InputError(f"a sweep takes {option('seeds')}, not {option('seed')}")
    if algos and "algo" in varied:
        raise InputError(f"{option('vary')} cannot take algo beside {option('algos')}")
    names = algos.replace(",", " ").split() if isinstance(algos, str) else algos or ()
    names = names if isinstance(names, Iterable) else [names]
    names = [*varied.pop("algo", names)] if not variants else names
    choices.require_unset([*varied, *["algo"] * bool(names)], settings)
    own, rules = choices.checked_variants(variants, varied), choices.checked_baselines(baselines)
    seeds = choices.checked_seeds(seeds)
    judging = _judging(episodes, test_env_args, cases, metric, reference, lang)
    given, folder, address = _shared("sweep", env, out, workers, settings)

    def start(given: Mapping[str, Any]) -> Report:
        trials = plan_trials(given, names, varied, seeds, folder, own)
        trials += plan_baselines(given, rules, varied, folder, trials)
        with working(pool := workers_for(trials, workers, address)):
            return run_sweep(trials, folder, pool, judging)

    return with_preset(start, given)


@called_from("python")
def tune(
    env: Any,
    out: PathLike | None = None,
    *,
    trials: int = 40,
    vary: Mapping[str, Sequence[Any]] | None = None,
    episodes: int = 20,
    metric: str | None = None,
    baselines: Mapping[str, Any] | None = None,
    test_env_args: Mapping[str, Any] | None = None,
    cases: Iterable[Any] | None = None,
    start_from: Mapping[str, Any] | None = None,
    lang: str = "en",
    workers: int | None = None,
    **settings: Any,
) -> Tuned:
    """Searches for settings, writes the best to best.yaml, and tests them on fresh seeds.

    The result is the `Report` of that test. Its `best` has the values that won, as keywords.

    Args:
        env: As in `sweep`.
        out: The folder; by default runs/ENV-tune.
        trials: How many settings to try.
        vary: From a setting to the values to search, beside or in place of the usual ones.
        episodes: How many score a trial, and how many test the winner. They are not the same ones.
        metric: As in `sweep`.
        baselines: As in `sweep`, for the winner's test.
        test_env_args: Likewise. The search itself goes by `eval_env_args`.
        cases: Likewise.
        start_from: Settings that the search starts from, and may change.
        lang: As in `sweep`.
        workers: As in `sweep`.
        **settings: Any of `Settings`. These are fixed.
    """
    refused = dict.fromkeys(("seed", "steps", "preset", "algo"), "a search has one")
    varied, rules = choices.checked_varied(vary, **refused), choices.checked_baselines(baselines)
    choices.require_unset(varied, settings)
    count = whole_number(option("trials"), trials, most=choices.MOST_TRIALS)
    judging = _judging(episodes, test_env_args, cases, metric, None, lang)
    every = choices.with_choice(start_from or {}, settings)
    given, folder, address = _shared("tune", env, out, workers, every)

    def start(given: Mapping[str, Any]) -> Tuned:
        tuning = Tuning(given, [*settings], varied, episodes, folder, judging, rules)
        with working(pool := workers_for(tuning.trials_to_check(), workers, address)):
            best, result = tuning.run(count, max(GROUP, workers or 0), pool)
        return Tuned(**vars(result), best=best)

    return with_preset(start, given)


@called_from("python")
def plot(
    runs: Any,
    out: PathLike | None = None,
    *,
    metrics: Sequence[str] = (),
    x: str = "step",
    smooth: int = 1,
) -> Any:
    """Draws columns of metrics.csv, writes the picture, and returns Matplotlib's figure.

    Args:
        runs: A run or its folder; a folder of runs, such as a sweep's; a list of those; or a dict
            of those, by label.
        out: A .png, .svg or .pdf file. By default it is plot.png, in the folder if there is one.
        metrics: The columns; by default four of ours, and your own.
        x: The curves go by "step" or by "episode".
        smooth: Each point is the mean of the last so many. The figure says so.
    """
    labels: dict[Path, str] = {}
    if isinstance(runs, Mapping):
        labels = {path: str(label) for label, own in runs.items() for path in _folders(own)}
    folders = [*labels] or _folders(runs)
    for folder in [folder for folder in folders if (folder / NAME).exists() and not labels]:
        rows = getattr(read_study(folder), "rows", ())
        labels |= {folder / run: row.label for row in rows for run in row.folders}
    figure = plot_runs(
        folders, [metrics] if isinstance(metrics, str) else metrics, labels, x, smooth
    )
    save_figure(figure, out or default_plot(folders))
    return figure


def default_plot(folders: Sequence[PathLike]) -> Path:
    return Path(folders[0] if len(folders) == 1 else "", "plot.png")


def _folders(runs: Any) -> list[Path]:
    runs = [runs] if isinstance(runs, str | os.PathLike) else runs
    if not isinstance(runs, Iterable):
        raise InputError(f"plot takes runs or their folders, not {runs!r:.60}")
    return [Path(run).expanduser() for run in runs]


def _judging(
    episodes: int, env_args: Any, cases: Any, metric: Any, reference: Any, lang: str
) -> Judging:
    episodes = whole_number(option("episodes"), episodes, most=MOST_EPISODES)
    if not isinstance(env_args, Mapping | None):
        raise InputError(f"test_env_args must map names to values, not {env_args!r:.60}")
    cases = None if cases is None else unspelled(checked_cases(cases))
    test = HeldOut(
        len(cases) if cases else episodes, validate({"env_args": env_args}).env_args, cases
    )
    label = None if reference is None else getattr(reference, "text", str(reference))
    return Judging(test, Metric.named(metric), label, checked_language(lang))


def _shared(
    command: str, env: Any, out: PathLike | None, workers: int | None, settings: Mapping[str, Any]
) -> tuple[dict[str, Any], Path, str | None]:
    """The settings of all runs, the folder, and a cluster's address."""
    given = dict(settings) if env is None else {**settings, "env": env}
    checked = resolve(given) if given.get("init_from") else validate(given)
    if checked.env is None:
        purpose = " to score the runs in" if checked.offline else ""
        call = f'{command}("CartPole-v1")' if from_python() else f"parl-dqn {command} CartPole-v1"
        raise InputError(f"name an environment{purpose}, as in: {call}")
    if is_env_object(checked.env):
        raise InputError(
            "each run needs an environment of its own, so pass a class or a function that makes one"
        )
    if workers is not None:
        whole_number(option("workers"), workers)
    name = str(storable(checked).env).removeprefix("__main__:")
    folder = Path(out).expanduser() if out else default_out(name, command)
    return {**given, "ray_address": None}, folder, checked.ray_address
