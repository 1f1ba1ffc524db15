"""Tuning: groups of trials train in stages, and after each stage the worse half is pruned."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from parl_dqn._common.errors import InputError, import_extra
from parl_dqn._common.failures import Failure
from parl_dqn._common.files import write_text
from parl_dqn._common.own_files import require_replaceable
from parl_dqn._common.signals import STOPS, Stopped, deferred
from parl_dqn._common.workers import Workers
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.file import parse_settings, settings_text
from parl_dqn.settings.presets import current_preset, resolve
from parl_dqn.settings.schema import Settings, first_difference, validate
from parl_dqn.sweeps.kept_presets import keep_presets, read_presets
from parl_dqn.sweeps.plan import Trial, require_fitting_folder, with_choice
from parl_dqn.sweeps.search import Candidate, search_space, suggest
from parl_dqn.sweeps.search_file import Search
from parl_dqn.sweeps.sweep import check_each_variant, require_sweep_folder, say, stopped, sweep
from parl_dqn.sweeps.trial import OUTPUT_NAME, Scores, run_trial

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
        varied: Mapping[str, Sequence[str]],
        episodes: int,
        out: Path,
    ) -> None:
        import_extra("optuna", "tune")
        require_sweep_folder(out)
        self._given, self._out = given, out
        name = str(resolve(given).preset)
        self._presets = {name: read_presets(out).get(name) or current_preset(name)}
        self._preset, self._start = self._presets[name], resolve(given, self._presets[name])
        space = search_space(self._start, fixed, varied)
        if not space:
            raise InputError("every setting that tune searches is fixed; name others with --vary")
        own = {name: space[name] for name in varied}
        new = Search(settings_text(self._start), episodes, sorted(fixed), own, space, [])
        self._search = new.as_stored_in(out)
        self._require_room_for_best()

    def trials_to_check(self) -> list[Trial]:
        """The start, and each value that the user asks for. They are built, and never trained."""
        choices = [
            {name: value} for name, values in self._search.varied.items() for value in values
        ]
        return [
            self._trial(_text(choice), choice, self._out / "unused") for choice in ({}, *choices)
        ]

    def run(self, trials: int, group: int, workers: Workers) -> int:
        """The exit code, as a sweep's. It closes `workers`."""
        search = self._search
        try:
            with deferred(*STOPS, raising=True), closing(workers):
                check_each_variant(self.trials_to_check(), workers)
                with RunFolder(self._out).locked():
                    self._search = search = search.as_stored_in(self._out)
                    keep_presets(self._out, self._presets)
                    say(f"{trials} trials in {self._out}, searching {', '.join(search.space)}")
                    while self._running() or len(search.trials) < trials:
                        if not self._running():
                            self._add_group(min(group, trials - len(search.trials)))
                        if not self._do_stage(workers):
                            return 1
                    if not self._complete():
                        say("no trial reached the end; try more with a larger --trials")
                        return 1
                    return self._score_winner(workers)
        except Stopped as stop:
            return stopped(stop)

    def _running(self) -> dict[int, Candidate]:
        return {n: one for n, one in enumerate(self._search.trials) if one.state == "running"}

    def _add_group(self, count: int) -> None:
        search = self._search
        first = [] if search.trials else [Candidate({})]
        new = suggest(search.space, search.trials, count - len(first), self._start.seed)
        search.trials += first + new
        search.write(self._out)

    def _do_stage(self, workers: Workers) -> bool:
        """Whether the search can go on. A stage is stored whole or not at all."""
        running = self._running()
        stage = min(len(one.scores) for one in running.values())
        steps, runs = math.ceil(_STAGES[stage] * self._start.steps), dict[Path, Candidate]()
        trials = []
        for number, one in running.items():
            path = self._out / f"trial{number}"
            trials.append(self._trial(f"trial {number}", one.choice, path, steps=steps))
            require_fitting_folder(trials[-1])
            runs[path] = one
        for trial, result in self._results(trials, workers):
            one = runs[trial.path]
            if isinstance(result, Failure):
                one.state = "running" if _was_killed(result) else "failed"
                told = f"failed: {result.cause}; see {trial.path / OUTPUT_NAME}"
            else:  # the last weights count too, so that a lucky moment does not win
                one.scores.append((result.best + result.last) / 2)
                told = f"{one.scores[-1]:.6g} with {_text(one.choice)}"
            say(f"{trial.variant}, step {steps:,}: {told}")
        if any(len(one.scores) == stage for one in self._running().values()):
            say(f"a trial's process ended {_TRIES} times; the same command tries it again")
            return False
        if not any(one.scores for one in self._search.trials):
            say("every trial failed; the same command tries them again")
            return False
        self._prune(stage)
        self._search.write(self._out)
        for path, one in runs.items():
            if one.state == "pruned":  # it holds the replay memory
                RunFolder(path).checkpoint.unlink(missing_ok=True)
        return True

    def _results(
        self, trials: list[Trial], workers: Workers
    ) -> Iterator[tuple[Trial, Scores | Failure]]:
        """Being killed says nothing about a trial's settings, so it resumes."""
        run = partial(run_trial, episodes=self._search.episodes)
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

    def _score_winner(self, workers: Workers) -> int:
        """Beside the start, and on other seeds: the score that made it win flatters it."""
        candidates, out = self._search.trials, self._out
        winner = max(self._complete(), key=lambda number: candidates[number].scores[::-1])
        self._require_room_for_best()
        write_text(out / BEST_NAME, settings_text(self._settings(candidates[winner].choice)))
        say(
            f"trial {winner} wins, with {_text(candidates[winner].choice)}; wrote {out / BEST_NAME}"
        )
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
        return sweep(trials, out / "fresh", workers, self._search.episodes)

    def _require_room_for_best(self) -> None:
        def is_a_winners(data: bytes) -> bool:
            with suppress(InputError):
                stored = validate(parse_settings(data, BEST_NAME))
                winners = (self._settings(self._search.trials[n].choice) for n in self._complete())
                return any(
                    w.steps == stored.steps and not first_difference(stored, w) for w in winners
                )
            return False

        require_replaceable(self._out / BEST_NAME, "the best settings of this search", is_a_winners)

    def _settings(self, choice: Mapping[str, str]) -> Settings:
        return resolve(with_choice(self._given, choice), self._preset)

    def _trial(self, name: str, choice: Mapping[str, str], path: Path, **changes: int) -> Trial:
        """Schedules are laid out before `steps` changes, so each stage goes on from the last."""
        settings = self._settings(choice)
        update = {"threads": settings.threads or 1, **changes}
        return Trial(name, settings.model_copy(update=update), path, self._preset)


def _was_killed(result: Scores | Failure) -> bool:
    """Its process left no traceback, or was told to stop."""
    if not isinstance(result, Failure):
        return False
    return not result.details or result.cause.startswith(InterruptedError.__name__)


def _text(choice: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in choice.items()) or "the settings as given"
