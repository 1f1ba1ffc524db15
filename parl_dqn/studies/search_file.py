"""A search as it is stored, so that it goes on after a stop, or under a later release."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import write_text
from parl_dqn._common.shell import option
from parl_dqn.migrations.sweeps import upgrade_search
from parl_dqn.runs.json_files import reading_json
from parl_dqn.settings.file import parse_settings, settings_text
from parl_dqn.settings.schema import first_difference, validate
from parl_dqn.studies.search import Candidate, Space

NAME, VERSION = "search.json", 1


@dataclass
class Search:
    settings: str  # those that it starts from, as a settings file
    episodes: int
    fixed: list[str]  # the settings that were given as flags
    varied: Space  # the part of the space that the user gave
    space: Space
    trials: list[Candidate]
    metric: str

    def write(self, out: Path) -> None:
        write_text(out / NAME, json.dumps({"format_version": VERSION, **asdict(self)}, indent=2))

    def as_stored_in(self, out: Path) -> "Search":
        """The one in `out`, which must be the same search as this; or else this one."""
        if not (path := out / NAME).exists():
            return self
        with reading_json(path, VERSION) as (values, _):
            values = upgrade_search(values)
            stored = Search(**{**values, "trials": [Candidate(**t) for t in values["trials"]]})
            difference = stored._difference(self)
        if difference:
            raise InputError(
                f"{out} holds a search with {difference}; choose another {option('out')}"
            )
        # In today's form, which also holds no secret.
        stored.settings = settings_text(validate(parse_settings(stored.settings, path)))
        return stored

    def _difference(self, new: "Search") -> str | None:
        old, now = (validate(parse_settings(s.settings, "its settings")) for s in (self, new))
        pairs = {
            "steps": (old.steps, now.steps),
            "stop_return": (old.stop_return, now.stop_return),
            "episodes": (self.episodes, new.episodes),
            "metric": (self.metric, new.metric),
            option("vary"): (self.varied, new.varied),
            **{name: ("searched", "fixed") for name in self.space if name in new.fixed},
        }
        others = (f"{name} {a}, not {b}" for name, (a, b) in pairs.items() if a != b)
        return next(others, None) or first_difference(old, now)
