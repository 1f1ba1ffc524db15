"""Tuning: groups of trials train in stages, and after each stage the worse half is pruned."""

import json
import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

from parl_dqn._common.errors import InputError, RunFailed, import_extra
from parl_dqn._common.failures import Failure
from parl_dqn._common.files import write_text
from parl_dqn._common.own_files import require_replaceable
from parl_dqn._common.shell import option
from parl_dqn._common.workers import Workers
from parl_dqn.evaluation.episodes import seed_for
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.file import parse_settings, settings_text
from parl_dqn.settings.presets import current_preset, resolve
from parl_dqn.settings.schema import Settings, first_difference, validate, values_of
from parl_dqn.settings.stored import holds_objects, storable
from parl_dqn.studies.choices import Varied, typed_value, with_choice
from parl_dqn.studies.held_out import HeldOut
from parl_dqn.studies.kept_presets import keep_presets, read_presets
from parl_dqn.studies.plan import Trial, plan_baselines, require_fitting_folder, spec_of
from parl_dqn.studies.report import Report
from parl_dqn.studies.scores import Scores
from parl_dqn.studies.search import Candidate, search_space, suggest
from parl_dqn.studies.search_file import Search
from parl_dqn.studies.sweep import (
    Judging,
    check_each_variant,
    identified,
    keyed,
    require_same_code,
    require_sweep_folder,
    run_sweep,
    say,
    take_up_folder,
)
from parl_dqn.studies.trial import OUTPUT_NAME, run_trial

BEST_NAME = "best.yaml"
GROUP = 8
_STAGES = 0.25, 0.5, 1.0  # shares of the steps
_FRESH_SEEDS = 3
_TRIES = 3  # of a trial whose process is killed


class Tuning:
    """`given` are the settings to start from. Those named in `fixed` are not searched."""

    def __init__(
        self,
        given: Mapping[str, Any],
        fixed: Collection[str],
        varied: Varied,
        episodes: int,
        out: Path,
        judging: Judging,
        baselines: Mapping[str, Any],
    ) -> None:
        import_extra("optuna", "tune")
        require_sweep_folder(out)
        self._given, self._out, self._judging, self._baselines = given, out, judging, baselines
        self._known: dict[str, Any] = {}  # the digests of its code
        name = str(resolve(given).preset)
        self._presets = {name: read_presets(out).get(name) or current_preset(name)}
        self._preset, self._start = self._presets[name], resolve(given, self._presets[name])
        # Neither the test's episodes, nor those that pick a trial's best weights.
        self._held_out = HeldOut(episodes, self._start.eval_env_args, seed=seed_for("tuning"))
        texts = {name: [_as_typed(name, x) for x in values] for name, values in varied.items()}
        space = search_space(self._start, fixed, texts)
        if not space:
            raise InputError(
                f"every setting that tune searches is fixed; name others with {option('vary')}"
            )
        own = {name: space[name] for name in varied}
        start, metric = settings_text(self._start), str(judging.metric)
        new = Search(start, episodes, sorted(fixed), own, space, [], metric)
        self._search = new.as_stored_in(out)
        self._require_room_for_best()

    def trials_to_check(self) -> list[Trial]:
        """The start, and each value that the user asks for. They are built, and never trained."""
        choices = [
            {name: value} for name, values in self._search.varied.items() for value in values
        ]
        trials = [self._trial(_text(c), c, self._out / "unused") for c in ({}, *choices)]
        return [*trials, *self._baseline_trials([])]

    def _baseline_trials(self, runs: list[Trial]) -> list[Trial]:
        planned = plan_baselines(self._given, self._baselines, {}, self._out / "fresh", runs)
        return [replace(trial, **self._known) for trial in planned]

    def run(self, trials: int, group: int, workers: Workers) -> tuple[dict[str, Any], Report]:
        """The winner's values of the searched settings, and the report of its fresh runs."""
        (first,) = identified([self._trial("trial 0", {}, self._out / "trial0")], workers)
        self._known = {"code": first.code, "env_digest": first.env_digest}
        require_same_code(first)
        check_each_variant(self.trials_to_check(), workers, self._judging)
        with RunFolder(self._out).locked():
            self._search = search = self._search.as_stored_in(self._out)
            keep_presets(self._out, self._presets)
            say(f"{trials} trials in {self._out}, searching {', '.join(search.space)}")
            while self._running() or len(search.trials) < trials:
                if not self._running():
                    self._add_group(min(group, trials - len(search.trials)))
                self._do_stage(workers)
            if not self._complete():
                raise RunFailed(f"no trial reached the end; raise {option('trials')}")
            return self._score_winner(workers)

    def _running(self) -> dict[int, Candidate]:
        return {n: one for n, one in enumerate(self._search.trials) if one.state == "running"}

    def _add_group(self, count: int) -> None:
        search = self._search
        first = [] if search.trials else [Candidate({})]
        new = suggest(search.space, search.trials, count - len(first), self._start.seed)
        search.trials += first + new
        search.write(self._out)

    def _do_stage(self, workers: Workers) -> None:
        """A stage is stored whole or not at all."""
        running = self._running()
        stage = min(len(one.scores) for one in running.values())
        steps, runs = math.ceil(_STAGES[stage] * self._start.steps), dict[Path, Candidate]()
        trials = []
        for number, one in running.items():
            path = self._out / f"trial{number}"
            trials.append(self._trial(f"trial {number}", one.choice, path, steps=steps))
            for step in (require_fitting_folder, require_same_code, take_up_folder):
                step(trials[-1])
            runs[path] = one
        for trial, result in self._results(keyed(trials, self._held_out), workers):
            one = runs[trial.path]
            if isinstance(result, Failure):
                one.state = "running" if _was_killed(result) else "failed"
                told = f"failed: {result.cause}; see {trial.path / OUTPUT_NAME}"
            else:  # the last weights count too, so that a lucky moment does not win
                metric, played = self._judging.metric, (result.best, result.last)
                score = fmean(fmean(metric.of(x, trial.variant)) for x in played)
                one.scores.append(metric.sign * score)
                told = f"{score:.6g} with {_text(one.choice)}"
            say(f"{trial.variant}, step {steps:,}: {told}")
        if any(len(one.scores) == stage for one in self._running().values()):
            raise RunFailed(
                f"a trial's process ended {_TRIES} times; the same command tries it again"
            )
        if not any(one.scores for one in self._search.trials):
            raise RunFailed("every trial failed; the same command tries them again")
        self._prune(stage)
        self._search.write(self._out)
        for path, one in runs.items():
            if one.state == "pruned":  # it holds the replay memory
                RunFolder(path).checkpoint.unlink(missing_ok=True)

    def _results(
        self, trials: list[Trial], workers: Workers
    ) -> Iterator[tuple[Trial, Scores | Failure]]:
        """Being killed says nothing about a trial's settings, so it resumes."""
        run = partial(run_trial, test=self._held_out)
        for tries in range(1, _TRIES + 1):
            waiting, trials = trials, []
            for trial, result in workers.map(run, waiting):
                if _was_killed(result) and tries < _TRIES:
                    say(f"{trial.variant}: {result.cause}; it goes on from its checkpoint")
                    trials.append(trial)
                else:
                    yield trial, result

    def _prune(self, stage: int) -> None:
        """Against all trials so far. Where none is better, there is no telling which are bad."""
        others = [one for one in self._search.trials if one.state != "failed"]
        scores = [one.scores[stage] for one in others if len(one.scores) > stage]
        for one in self._running().values():
            if stage == len(_STAGES) - 1:
                one.state = "complete"
            elif one.scores[stage] <= median(scores) and one.scores[stage] < max(scores):
                one.state = "pruned"

    def _complete(self) -> list[int]:
        return [n for n, one in enumerate(self._search.trials) if one.state == "complete"]

    def _score_winner(self, workers: Workers) -> tuple[dict[str, Any], Report]:
        """Beside the start, and on other seeds: the score that made it win flatters it."""
        candidates, out = self._search.trials, self._out
        winner = max(self._complete(), key=lambda number: candidates[number].scores[::-1])
        self._require_room_for_best()
        settings = self._settings(choice := candidates[winner].choice)
        write_text(out / BEST_NAME, settings_text(settings))
        say(f"trial {winner} wins, with {_text(choice)}; wrote {out / BEST_NAME}")
        trials = [
            self._trial(
                f"trial {number}" if number else "as given",
                candidates[number].choice,
                out / "fresh" / f"trial{number}" / f"seed{seed}",
                seed=seed,
            )
            for seed in range(self._start.seed + 1, self._start.seed + 1 + _FRESH_SEEDS)
            for number in sorted({0, winner})
        ]
        trials += self._baseline_trials(trials)
        searched = dict.fromkeys(name.partition(".")[0] for name in choice)
        best = values_of(settings, *searched)
        return best, run_sweep(trials, out / "fresh", workers, self._judging)

    def _require_room_for_best(self) -> None:
        def is_a_winners(data: bytes) -> bool:
            with suppress(InputError):
                stored = validate(parse_settings(data, BEST_NAME))
                winners = (self._settings(self._search.trials[n].choice) for n in self._complete())
                return any(
                    w.steps == stored.steps and not first_difference(stored, storable(w))
                    for w in winners
                )
            return False

        require_replaceable(self._out / BEST_NAME, "the best settings of this search", is_a_winners)

    def _settings(self, choice: Mapping[str, str]) -> Settings:
        values = {name: typed_value(name, text) for name, text in choice.items()}
        return resolve(with_choice(self._given, values), self._preset)

    def _trial(self, name: str, choice: Mapping[str, str], path: Path, **changes: int) -> Trial:
        """Schedules are laid out before `steps` changes, so each stage goes on from the last."""
        settings = self._settings(choice)
        update = {"threads": settings.threads or 1, **changes}
        settings, spec = settings.model_copy(update=update), spec_of(settings.env)
        return Trial(name, settings, path, self._preset, spec=spec, **self._known)


def _as_typed(name: str, value: Any) -> str:
    """As search.json keeps it."""
    if holds_objects(value):
        raise InputError(
            f"tune searches numbers and texts, and {name} has other values; sweep them"
        )
    text = getattr(value, "text", str(value))
    if "." not in name or (
        isinstance(value, str | int | float) and typed_value(name, text) == value
    ):
        return text
    return json.dumps(value, default=str)


def _was_killed(result: Scores | Failure) -> bool:
    """Its process left no traceback, or was told to stop."""
    if not isinstance(result, Failure):
        return False
    return not result.details or result.cause.startswith(InterruptedError.__name__)


def _text(choice: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in choice.items()) or "the settings as given"
