"""study.json: the rows of a sweep's table. Each sweep into the folder adds its own."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from parl_dqn._common.files import write_text
from parl_dqn.migrations.sweeps import label_of, variants_in
from parl_dqn.runs.folder import RunFolder
from parl_dqn.runs.json_files import reading_json
from parl_dqn.settings.schema import Settings
from parl_dqn.studies.differences import setting_texts

NAME, VERSION = "study.json", 1


@dataclass(frozen=True)
class Row:
    """A variant, whose runs differ only in seed; or a baseline, which has one folder of scores."""

    label: str
    folders: list[str]  # within the sweep's
    settings: dict[str, str]
    name: str = ""  # the label without `choice`
    choice: dict[str, str] = field(default_factory=dict)  # its values of the varied settings
    is_baseline: bool = False
    key: str | None = None  # that of its scores, while they are up to date
    test: str | None = None  # rows can be compared if this is equal
    code: str | None = None  # a digest of the user's

    @property
    def task_choice(self) -> dict[str, str]:
        return {name: x for name, x in self.choice.items() if name.startswith("env_args.")}


@dataclass(frozen=True)
class Study:
    env: str
    rows: list[Row]
    test: str | None = None  # that of the latest sweep
    has_cases: bool = False
    test_env_args: list[str] = field(default_factory=list)  # their names
    metric: str | None = None
    reference: str | None = None

    def write(self, out: Path) -> None:
        stored = {"format_version": VERSION, **asdict(self)}
        write_text(out / NAME, json.dumps(stored, indent=1) + "\n")


def read_study(out: Path) -> Study | None:
    if not (path := out / NAME).exists():
        return _from_folders(out)
    with reading_json(path, VERSION, "delete it, and repeat the sweep") as (stored, _):
        return Study(**{**stored, "rows": [Row(**row) for row in stored["rows"]]})


def joined_rows(earlier: Sequence[Row], new: Sequence[Row], out: Path) -> list[Row]:
    """The new ones, in their order, take the places of those that they replace, and then follow."""
    taken = {row.label for row in new} | {_top(row) for row in new}
    before = {row.label: row for row in earlier}
    waiting = (_with_seeds_of(before.get(row.label, row), row, out) for row in new)
    placed = [next(waiting, None) if {row.label, _top(row)} & taken else row for row in earlier]
    return [*filter(None, placed), *waiting]


def _with_seeds_of(earlier: Row, row: Row, out: Path) -> Row:
    if replace(earlier, folders=row.folders) != row:
        return row
    kept = [folder for folder in earlier.folders if (out / folder).is_dir()]
    return replace(row, folders=[*dict.fromkeys([*kept, *row.folders])])


def _top(row: Row) -> str:
    return row.folders[0].partition("/")[0]


def _from_folders(out: Path) -> Study | None:
    rows, env = [], ""
    for name, runs in variants_in(out).items():
        settings = RunFolder(runs[0]).read_settings()
        label, env = label_of(name, [*Settings.model_fields]), str(settings.env)
        folders = [run.relative_to(out).as_posix() for run in runs]
        rows.append(Row(label, folders, setting_texts(settings), label))
    return Study(env, rows) if rows else None
