"""The presets that a sweep began with, so that it outlasts a release that retunes them."""

import json
from collections.abc import Mapping
from pathlib import Path

from parl_dqn._common.files import write_text
from parl_dqn.migrations.settings import presets_of_runs, upgrade_presets
from parl_dqn.runs.folder import RunFolder
from parl_dqn.runs.json_files import reading_json
from parl_dqn.settings.presets import Preset, current_preset
from parl_dqn.settings.schema import validate

NAME, VERSION = "presets.json", 3


def read_presets(out: Path) -> dict[str, Preset]:
    if not (path := out / NAME).is_file():
        runs = (RunFolder(file.parent) for file in sorted(out.glob("*/seed*/settings.yaml")))
        kept = presets_of_runs([dict(run.read_settings()) for run in runs], current_preset)
        return {name: Preset(**preset) for name, preset in kept.items()}
    with reading_json(path, VERSION, "without it, the runs' own are used") as (stored, version):
        kept = upgrade_presets(stored["presets"], version, current_preset)
        presets = {name: Preset(**preset) for name, preset in kept.items()}
        for preset in presets.values():
            for values in (preset.values, *preset.by_algorithm.values()):
                validate(values)
    return presets


def keep_presets(out: Path, presets: Mapping[str, Preset]) -> None:
    if presets:
        kept = {name: preset._asdict() for name, preset in {**read_presets(out), **presets}.items()}
        write_text(out / NAME, json.dumps({"format_version": VERSION, "presets": kept}, indent=2))
