"""What a sweep runs: its trials, each with full settings and a run folder."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.flags import key_and_value
from parl_dqn.settings.presets import resolve
from parl_dqn.settings.schema import Settings, first_difference, validate

MOST_TRIALS = 10_000
_LONGEST_NAME = 100
_NOT_VARIED = {
    "env": "a sweep has one",
    "ray_address": "a sweep has one",
    "seed": "use --seeds",
    "algo": "use --algos",
}


@dataclass(frozen=True)
class Trial:
    """One run. Trials of the same `variant` differ only in seed, and share a row of the table."""

    variant: str
    settings: Settings
    path: Path

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.path)

    def __str__(self) -> str:
        return f"{self.variant}, seed {self.settings.seed}"


def parse_seeds(words: Sequence[str]) -> list[int]:
    """From numbers and ranges, such as 0-4, which include both ends."""
    seeds: list[int] = []
    for word in re.split(r"[\s,]+", " ".join(words).strip(" ,")):
        match = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", word)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else ()
        if not span:
            raise InputError(f"--seeds takes whole numbers and ranges such as 0-4, not {word!r}")
        _require_few(len(seeds) + len(span))
        seeds += span
    return list(dict.fromkeys(seeds))


def parse_varied(groups: Sequence[Sequence[str]]) -> dict[str, Sequence[str]]:
    """Each group is a name and then its values. `replay_args.alpha` names one key of a setting."""
    varied: dict[str, Sequence[str]] = {}
    for word, *values in groups:
        setting, dot, key = word.partition(".")
        setting = setting.lower().replace("-", "_")
        if not values or "=" in word:
            raise InputError(f"--vary takes a name and values, as in --vary lr 1e-3 1e-4: {word}")
        if setting in _NOT_VARIED:
            raise InputError(f"--vary cannot take {setting}; {_NOT_VARIED[setting]}")
        if setting.endswith("_args") != bool(key):
            raise InputError(f"--vary takes a setting, or a key as in replay_args.alpha: {word}")
        if setting + dot + key in varied:
            raise InputError(f"--vary names {word} twice")
        varied[setting + dot + key] = values
    return varied


def plan_trials(
    given: Mapping[str, Any],
    algos: Sequence[str],
    varied: Mapping[str, Sequence[str]],
    seeds: Sequence[int],
    out: Path,
) -> list[Trial]:
    """Seed by seed, so that a sweep that is stopped early has tried every variant.

    A sweep that began before its preset was retuned keeps the earlier one.
    """

    def plan(earlier: bool) -> list[Trial]:
        variants: dict[str, Settings] = {}
        for algo, *values in product(algos or [""], *varied.values()):
            named, choice = {"algo": algo} if algo else {}, dict(zip(varied, map(str, values)))
            variant, settings = _variant({**given, **named}, choice, earlier)
            variants.setdefault(variant, settings)
            _require_few(len(variants) * len(seeds))
        return [
            Trial(
                name, settings.model_copy(update={"seed": seed}), out / _safe(name) / f"seed{seed}"
            )
            for seed in seeds
            for name, settings in variants.items()
        ]

    trials = plan(earlier=False)
    if not _all_fit(trials) and _all_fit(as_before := plan(earlier=True)):
        return as_before
    return trials


def default_out(env: str) -> Path:
    """The same for the same environment, so that repeating a command picks its sweep up."""
    return Path("runs", _safe(f"{env}-sweep"))


def require_fitting_folder(trial: Trial) -> None:
    """The folder is free, or holds this very run at no later a step than is asked for."""
    folder = trial.folder
    if not folder.settings.exists():
        folder.require_unused()
        return
    stored, steps = folder.read_settings(), trial.settings.steps
    difference = first_difference(stored, trial.settings)
    if not difference and stored.steps > steps and folder.checkpoint.exists():
        difference = f"steps {stored.steps}, not {steps}"
    if difference:
        raise InputError(f"{folder.path} holds a run with {difference}; choose another --out")


def _all_fit(trials: Sequence[Trial]) -> bool:
    try:
        for trial in trials:
            require_fitting_folder(trial)
    except InputError:
        return False
    return True


def _variant(
    given: Mapping[str, Any], choice: Mapping[str, str], earlier: bool
) -> tuple[str, Settings]:
    """Named by the values as they were understood, so 1e-3 and 0.001 are one variant."""
    values = dict(given)
    for name, text in choice.items():
        setting, _, key = name.partition(".")
        if key:
            _, value = key_and_value(setting, f"{key}={text}")
            values[setting] = {**(values.get(setting) or {}), key: value}
        else:
            values[setting] = text
    settings = resolve(values, earlier)
    settings = validate({**dict(settings), "threads": settings.threads or 1})
    words = [str(settings.algo)]
    for name in choice:
        setting, _, key = name.partition(".")
        value = getattr(settings, setting)[key] if key else getattr(settings, setting)
        text = ",".join(re.findall(r"\d+", str(value))) if isinstance(value, tuple) else value
        words.append(f"{name}={text}")
    return " ".join(words), settings


def _safe(name: str) -> str:
    """One folder name. Where that loses something, a digest keeps different names apart."""
    safe = re.sub(r"[^\w.,=+ -]+|^\.", "-", name)[:_LONGEST_NAME]
    digest = "" if safe == name else "-" + hashlib.sha256(ascii(name).encode()).hexdigest()[:8]
    return safe.replace(" ", "_") + digest


def _require_few(trials: int) -> None:
    if trials > MOST_TRIALS:
        raise InputError(f"a sweep can have at most {MOST_TRIALS:,} runs")
