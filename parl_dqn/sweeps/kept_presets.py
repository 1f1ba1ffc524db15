"""The presets that a sweep began with, so that it outlasts a release that retunes them."""

import json
from collections.abc import Mapping
from pathlib import Path

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import write_text
from parl_dqn.settings.algorithm_presets import algorithm_additions, is_pqn
from parl_dqn.settings.file import VERSION_1
from parl_dqn.settings.presets import Preset, current_preset
from parl_dqn.settings.schema import Settings, validate
from parl_dqn.state.archive import require_version

NAME, VERSION = "presets.json", 2
_MACHINE = ("device", "threads", "actors", "ray_address", "visualdl")


def read_presets(out: Path) -> dict[str, Preset]:
    if not (path := out / NAME).is_file():
        return {}
    try:
        stored = json.loads(path.read_bytes())
        require_version("it", stored["format_version"], VERSION)
        presets = {name: Preset(**preset) for name, preset in stored["presets"].items()}
        for name, preset in presets.items():
            preset.values.update(VERSION_1 if stored["format_version"] == 1 else {})
            preset.by_algorithm.setdefault("pqn", current_preset(name).by_algorithm["pqn"])
            for values in (preset.values, *preset.by_algorithm.values()):
                validate(values)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"cannot read {path}: {error}; without it, the runs' own are used"
        ) from None
    return presets


def keep_presets(out: Path, presets: Mapping[str, Preset]) -> None:
    if presets:
        kept = {name: preset._asdict() for name, preset in {**read_presets(out), **presets}.items()}
        write_text(out / NAME, json.dumps({"format_version": VERSION, "presets": kept}, indent=2))


def preset_of_run(run: Settings, for_its_variant: bool) -> Preset:
    """For a sweep that kept none. Another variant does not get what the run's algorithm added."""
    values, (today, by_algorithm) = dict(run), current_preset(run.preset or "default")
    added = algorithm_additions({**values, "v_min": None, "v_max": None}, {}, {})
    pqn = by_algorithm["pqn"]
    if is_pqn(run.algo):
        added, pqn = {**added, **pqn}, {name: values[name] for name in pqn}
    names = _MACHINE if for_its_variant else (*_MACHINE, *added)
    return Preset({**values, **{name: today[name] for name in names}}, {"pqn": pqn})
