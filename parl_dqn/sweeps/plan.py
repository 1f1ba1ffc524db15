"""What a sweep runs: its trials, each with full settings and a run folder."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.secrets import hide_secrets
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.presets import Preset, current_preset, resolve
from parl_dqn.settings.schema import Settings, first_difference
from parl_dqn.settings.wrappers import wrapper_entries
from parl_dqn.settings.yaml_text import key_and_value
from parl_dqn.sweeps.kept_presets import read_presets

MOST_TRIALS = 10_000
SCORES_NAME = "scores.json"
_LONGEST_NAME = 100
_NOT_VARIED = {
    "env": "a sweep has one",
    "ray_address": "a sweep has one",
}


@dataclass(frozen=True)
class Trial:
    """One run. Trials of the same `variant` differ only in seed, and share a row of the table."""

    variant: str
    settings: Settings
    path: Path
    preset: Preset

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


def parse_varied(groups: Sequence[Sequence[str]], **refused: str) -> dict[str, Sequence[str]]:
    """Each group is a name and then its values. `replay_args.alpha` names one key of a setting.

    `refused` has the reason for each further setting that cannot be varied.
    """
    varied: dict[str, Sequence[str]] = {}
    refused |= _NOT_VARIED
    for word, *values in groups:
        setting, dot, key = word.partition(".")
        setting = setting.lower().replace("-", "_")
        if not values or "=" in word:
            name = word.partition("=")[0]  # the rest may be a secret
            raise InputError(f"--vary takes a name and values, as in --vary lr 1e-3 1e-4: {name}")
        if setting in refused:
            raise InputError(f"--vary cannot take {setting}; {refused[setting]}")
        if setting.endswith("_args") != bool(key):
            raise InputError(f"--vary takes a setting, or a key as in replay_args.alpha: {word}")
        if setting + dot + key in varied:
            raise InputError(f"--vary names {word} twice")
        if any(_holds_secret(setting + dot + key, text) for text in values):
            raise InputError(
                f"--vary {word} would write a secret into folder names and the table; give the "
                "secret as a setting of all runs"
            )
        varied[setting + dot + key] = values
    return varied


def _holds_secret(name: str, text: str) -> bool:
    value = wrapper_entries(text) if name == "wrappers" else with_choice({}, {name: text})
    return hide_secrets(value) != value


def plan_trials(
    given: Mapping[str, Any],
    algos: Sequence[str],
    varied: Mapping[str, Sequence[str]],
    seeds: Sequence[int],
    out: Path,
) -> list[Trial]:
    """Seed by seed, so that a sweep that is stopped early has tried every variant."""
    kept, variants = read_presets(out), dict[str, tuple[Settings, Preset]]()
    for algo, *values in product(algos or [""], *varied.values()):
        choice = dict(zip(varied, map(str, values)))
        flags = with_choice({**given, "algo": algo} if algo else given, choice)
        name = str(resolve(flags).preset)
        preset = kept.get(name) or current_preset(name)
        settings = resolve(flags, preset)
        variants.setdefault(_variant_name(settings, choice), (settings, preset))
        _require_few(len(variants) * len(seeds))
    if len({out / _safe(name) for name in variants}) < len(variants):
        raise InputError(
            "two variants would share a folder, as their values differ only in capitals, or in a "
            "space and an underscore; sweep them into a folder each"
        )
    return [
        Trial(
            name,
            settings.model_copy(update={"seed": seed, "threads": settings.threads or 1}),
            out / _safe(name) / f"seed{seed}",
            used,
        )
        for seed in seeds
        for name, (settings, used) in variants.items()
    ]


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
    difference = first_difference(stored, trial.settings)
    if not difference and stored.steps > steps and folder.checkpoint.exists():
        difference = f"steps {stored.steps}, not {steps}"
    if difference:
        raise InputError(f"{folder.path} holds a run with {difference}; choose another --out")


def with_choice(given: Mapping[str, Any], choice: Mapping[str, str]) -> dict[str, Any]:
    values = dict(given)
    for name, text in choice.items():
        setting, _, key = name.partition(".")
        if key:
            _, value = key_and_value(setting, f"{key}={text}")
            values[setting] = {**(values.get(setting) or {}), key: value}
        else:
            values[setting] = text
    return values


def _variant_name(settings: Settings, choice: Iterable[str]) -> str:
    """By the values as they were understood, so 1e-3 and 0.001 are one variant."""
    words = [str(settings.algo)]
    for name in choice:
        setting, _, key = name.partition(".")
        value = getattr(settings, setting)[key] if key else getattr(settings, setting)
        text = (
            ",".join(re.findall(r"[^\s,()']+", str(value))) if isinstance(value, tuple) else value
        )
        words.append(f"{name}={text}")
    return " ".join(words)


def _safe(name: str) -> str:
    """One folder name. Where that loses something, a digest keeps different names apart."""
    safe = re.sub(r"[^\w.,=+ -]+|^\.", "-", name)[:_LONGEST_NAME]
    digest = "" if safe == name else "-" + hashlib.sha256(ascii(name).encode()).hexdigest()[:8]
    return safe.replace(" ", "_") + digest


def _require_few(trials: int) -> None:
    if trials > MOST_TRIALS:
        raise InputError(f"a sweep can have at most {MOST_TRIALS:,} runs")
