"""What a sweep runs: its trials, each with full settings and a run folder."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from parl_dqn._common.errors import InputError
from parl_dqn._common.shell import option
from parl_dqn.runs.code_digest import Digests, digest_of
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.presets import Preset, current_preset, resolve
from parl_dqn.settings.schema import Settings, first_difference
from parl_dqn.settings.stored import storable
from parl_dqn.studies.choices import Varied, require_few, with_choice
from parl_dqn.studies.kept_presets import read_presets
from parl_dqn.studies.scores import NAME as SCORES_NAME

_LONGEST_NAME = 100
# Windows has no such folders, and the rest are the sweep's own files.
_TAKEN = re.compile(
    r"(?i)con|prn|aux|nul|com\d|lpt\d|.*\.|(sweep[^=]*|study|presets|report|plot)\.\w+"
)


@dataclass(frozen=True)
class Trial:
    """One run, or with a `policy` one baseline. Trials of one `variant` share a row."""

    variant: str
    settings: Settings
    path: Path
    preset: Preset
    name: str = ""  # the variant's label without `choice`
    choice: tuple[tuple[str, str], ...] = ()  # its values of the varied settings
    policy: Any = None
    spec: EnvSpec | None = None  # of an id, which only the caller's process may have registered
    code: Digests | None = None
    env_digest: str = ""
    test: str = ""  # a digest of the test episodes and their environment

    @property
    def key(self) -> str:
        """Scores that have another are out of date."""
        return digest_of([self.test, self.settings.steps, self.settings.stop_return])

    def register_env(self) -> None:
        if self.spec is not None:
            if isinstance(self.spec.entry_point, str):  # its module may register it
                load_env_creator(self.spec.entry_point)
            gymnasium.registry.setdefault(self.spec.id, self.spec)

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.path)

    def files(self) -> list[str]:
        """In the order in which a run writes them. Copied so, a folder can always be resumed."""
        folder = self.folder
        first, last = (
            [folder.settings.name, folder.checkpoint.name],
            [folder.summary.name, SCORES_NAME],
        )
        names = {path.name for path in self.path.glob("[!.]*") if path.is_file()}
        return [name for name in (*first, *sorted(names - {*first, *last}), *last) if name in names]

    def __str__(self) -> str:
        return self.variant + f", seed {self.settings.seed}" * (self.policy is None)


def plan_trials(
    given: Mapping[str, Any],
    algos: Sequence[Any],
    varied: Varied,
    seeds: Sequence[int],
    out: Path,
    variants: Mapping[str, Mapping[str, Any]] | None = None,
) -> list[Trial]:
    """Seed by seed, so that a sweep that is stopped early has tried every variant."""
    kept, firsts = read_presets(out), dict[str, Trial]()
    labelled = [*(("", {"algo": algo}) for algo in algos), *(variants or {}).items()]
    for label, own in labelled or [("", {})]:
        new: dict[str, Trial] = {}
        for values in product(*varied.values()):
            chosen = with_choice(with_choice(given, own), dict(zip(varied, values)))
            trial = _planned(label, chosen, varied, out, kept)
            if new.setdefault(trial.variant, trial).settings is not trial.settings:
                _require_same(new[trial.variant], trial)
            require_few((len(firsts) + len(new)) * len(seeds))
        for name in new.keys() & firsts.keys():
            _require_same(firsts[name], new[name])
        firsts |= new
    _require_own_folders(firsts.values())
    return [
        replace(
            trial,
            settings=trial.settings.model_copy(update={"seed": seed}),
            path=trial.path / f"seed{seed}",
        )
        for seed in seeds
        for trial in firsts.values()
    ]


def plan_baselines(
    given: Mapping[str, Any],
    baselines: Mapping[str, Any],
    varied: Varied,
    out: Path,
    runs: Sequence[Trial],
) -> list[Trial]:
    """Each plays every form of the environment that is varied."""
    forms = {name: values for name, values in varied.items() if name.startswith("env_args.")}
    kept, trials = read_presets(out), dict[tuple[str, str], Trial]()
    for (label, policy), *values in product(baselines.items(), *forms.values()):
        trial = _planned(label, with_choice(given, dict(zip(forms, values))), forms, out, kept)
        trials[label, trial.variant] = replace(trial, policy=policy, path=trial.path / "baseline")
    firsts = [*one_of_each(runs), *trials.values()]
    _require_own_folders([replace(trial, path=trial.path.parent) for trial in firsts])
    return [*trials.values()]


def one_of_each(trials: Iterable[Trial]) -> list[Trial]:
    """One trial of each variant."""
    return [*{trial.variant: trial for trial in trials}.values()]


def spec_of(env: Any) -> EnvSpec | None:
    return gymnasium.registry.get(env) if isinstance(env, str) else None


def _planned(
    label: str, given: Mapping[str, Any], varied: Varied, out: Path, kept: Mapping[str, Preset]
) -> Trial:
    """With the variant's folder as its path."""
    try:
        name = str(resolve(given).preset)
    except InputError as error:
        raise InputError(f"{label}: {error}" if label else str(error)) from None
    preset = kept.get(name) or current_preset(name)
    settings = resolve(given, preset)
    stored = storable(settings)
    label = label or str(stored.algo).removeprefix("__main__:")
    choice = tuple((name, _value_text(stored, name)) for name in varied)
    variant = " ".join([label, *(f"{name}={text}" for name, text in choice)])
    settings = settings.model_copy(update={"threads": settings.threads or 1})
    path, spec = out / _safe(variant), spec_of(settings.env)
    return Trial(variant, settings, path, preset, label, choice, spec=spec)


def _require_same(first: Trial, second: Trial) -> None:
    if digest_of(dict(first.settings)) != digest_of(dict(second.settings)):
        raise InputError(f"two variants would be called {first.variant}; give them labels")


def _require_own_folders(trials: Iterable[Trial]) -> None:
    seen: dict[str, Trial] = {}
    for trial in trials:
        if (other := seen.setdefault(os.path.normcase(trial.path), trial)) is not trial:
            raise InputError(
                f"{other.variant} and {trial.variant} would share a folder; labels must differ by "
                "more than capitals, or a space and an underscore"
            )


def default_out(env: str, command: str) -> Path:
    """The same for the same environment, so that repeating a command picks its sweep up."""
    return Path("runs", _safe(f"{env}-{command}"))


def require_fitting_folder(trial: Trial) -> None:
    """The folder is free, or holds this very run at no later a step than is asked for."""
    folder = trial.folder
    if not folder.settings.exists():
        folder.require_unused()
        return
    stored, steps = folder.read_settings(), trial.settings.steps
    difference = first_difference(stored, storable(trial.settings))
    if not difference and stored.steps > steps and folder.checkpoint.exists():
        difference = f"steps {stored.steps}, not {steps}"
    if difference:
        raise InputError(
            f"{folder.path} holds a run with {difference}; choose another {option('out')}"
        )


def _value_text(settings: Settings, name: str) -> str:
    """As it was understood, so that 1e-3 and 0.001 are one variant."""
    setting, _, key = name.partition(".")
    value = getattr(settings, setting)[key] if key else getattr(settings, setting)
    if isinstance(value, tuple):
        return ",".join(re.findall(r"[^\s,()']+", str(value)))
    return str(value).removeprefix("__main__:")


def _safe(name: str) -> str:
    """One folder name. Where that loses something, a digest keeps different names apart."""
    safe = re.sub(r"[^\w.,=+ -]+|^\.", "-", name)[:_LONGEST_NAME]
    if safe == name and not _TAKEN.fullmatch(name):
        return safe.replace(" ", "_")
    digest = hashlib.sha256(ascii(name).encode()).hexdigest()[:8]
    return f"{safe.replace(' ', '_')}-{digest}"
