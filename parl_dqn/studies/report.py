"""`report`: the table and the figures of a sweep, from its folder and with no training."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parl_dqn._common.errors import InputError, one_of, whole_number
from parl_dqn._common.files import PathLike, write_text
from parl_dqn._common.fonts import NO_CHINESE, can_show_chinese
from parl_dqn._common.own_files import require_replaceable
from parl_dqn._common.shell import called_from
from parl_dqn.migrations.sweeps import is_unlisted_table
from parl_dqn.studies.charts import Charts
from parl_dqn.studies.comparison import Comparison, compare, require_label
from parl_dqn.studies.metric import Metric
from parl_dqn.studies.study_file import read_study
from parl_dqn.studies.table import Table
from parl_dqn.studies.words import LANGUAGES, words_in
from parl_dqn.viewing.figures import FORMATS, require_replaceable_plot, save_figure

_TABLES = "sweep.md", "sweep.csv", "sweep.tex"
_WRITTEN, _VERSION = "report.json", 1  # the tables' checksums, so that no edit is overwritten
_DPI = 200


@dataclass(frozen=True)
class Report:
    """What `sweep`, `tune` and `report` give. It prints as its table, and serves as its folder.

    Attributes:
        path: The sweep's folder.
        rows: Those of sweep.csv, each as a dict.
        files: The tables and figures that were written.
        text: The table, in Markdown.
    """

    path: Path
    rows: list[dict[str, Any]]
    files: list[Path]
    text: str

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return self.text

    def _repr_markdown_(self) -> str:
        return self.text


@called_from("python")
def report(
    sweep_dir: PathLike,
    out: PathLike | None = None,
    *,
    reference: str | None = None,
    metric: str | None = None,
    weights: str = "best",
    format: str = "png",
    x: str = "step",
    smooth: int = 1,
    lang: str = "en",
    labels: Mapping[str, str] | None = None,
    title: str | None = None,
    ylabel: str | None = None,
) -> Report:
    """Writes a sweep's table, as Markdown, CSV and LaTeX, and its figures.

    Args:
        sweep_dir: The sweep's folder.
        out: The folder to write to; by default the sweep's.
        reference: The label of the row that the others are held against. By default it is the
            sweep's, or else the first row.
        metric: Another than the sweep's: a key of `info`, with a leading minus if less is better.
        weights: "best" or "last".
        format: Of the figures: "png", "pdf" or "svg".
        x: The learning curves go by "step" or by "episode".
        smooth: Each point of a curve is the mean of the last so many. The figure says so.
        lang: "en", or "zh" for Chinese axes and headings.
        labels: From a row's label, or the name of a varied setting, to the text to show for it.
        title: Of the figures and the table. By default the table has the environment's name.
        ylabel: The metric's name in the figures and the table.
    """
    folder = Path(sweep_dir).expanduser()
    out = folder if out is None else Path(out).expanduser()
    format = one_of("format", str(format).lower().lstrip("."), FORMATS)
    x = one_of("x", str(x).lower().removesuffix("s"), ("step", "episode"))
    weights, smooth = one_of("weights", weights, ("best", "last")), whole_number("smooth", smooth)
    words = words_in(checked_language(lang))
    if not isinstance(labels, Mapping | None):
        raise InputError('labels must be a dict, such as {"per": "Prioritized"}')
    if (study := read_study(folder)) is None:
        raise InputError(f"{folder} is not the folder of a sweep")
    chosen = Metric.named(study.metric if metric is None else metric)
    reference = study.reference if reference is None else str(reference)
    comparison = compare(folder, study, chosen, weights, reference)

    shown = _labels(comparison, labels or {})
    name = ylabel or (words[chosen.key] if chosen.key in ("return", "length") else chosen.key)
    table = Table(comparison, words, lambda r: shown[r.row.label], title or study.env, name)
    texts = dict(zip(_TABLES, (table.markdown(), table.csv(), table.latex())))
    charts = Charts(comparison, words, lambda text: shown.get(text, text), title, name, x, smooth)
    figures = {
        out / f"sweep{re.sub(r'[^-.A-Za-z0-9_]', _escaped, end)}.{format}": figure
        for end, figure in charts.all().items()
    }
    require_room_for_tables(out)
    for path in figures:
        require_replaceable_plot(path)
    _write_tables(out, texts)
    for path, figure in figures.items():
        save_figure(figure, path, _DPI)
    return Report(folder, table.records(), [*(out / n for n in texts), *figures], texts[_TABLES[0]])


def checked_language(lang: str) -> str:
    if (lang := one_of("lang", str(lang).lower(), LANGUAGES)) == "zh" and not can_show_chinese():
        raise InputError(NO_CHINESE)
    return lang


def _escaped(sign: re.Match[str]) -> str:
    return sign[0] if sign[0].isalnum() else f"_{ord(sign[0]):x}"


def _labels(comparison: Comparison, given: Mapping[str, str]) -> dict[str, str]:
    """A new text for a variant's name, or for a setting's, also shows in the rows that have it."""
    rows, given = [r.row for r in comparison.results], {str(k): str(v) for k, v in given.items()}
    for text in given:
        require_label(
            "labels", text, (x for row in rows for x in (row.label, row.name, *row.choice))
        )
    shown = {
        row.label: " ".join(
            [
                given.get(row.name, row.name),
                *(f"{given.get(n, n)}={x}" for n, x in comparison.shown_choice(row).items()),
            ]
        )
        for row in rows
    } | given
    for text, count in Counter(shown[row.label] for row in rows).items():
        if count > 1:
            raise InputError(f"labels: {count} rows would be called {text}")
    return shown


def require_room_for_tables(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, not a folder")
    require_replaceable(out / _WRITTEN, "a list of checksums", lambda data: b'"checksums"' in data)
    ours = _checksums(out)
    for name in _TABLES:
        require_replaceable(
            out / name,
            "a sweep's table",
            lambda data: _checksum(data) in ours or is_unlisted_table(data),
        )


def _write_tables(out: Path, texts: dict[str, str]) -> None:
    """The checksums go first, with the old ones, in case that a table cannot be written."""
    old = [_checksum(path.read_bytes()) for name in texts if (path := out / name).exists()]
    checksums = [*old, *(_checksum(text.encode()) for text in texts.values())]
    stored = {"format_version": _VERSION, "checksums": sorted(set(checksums))}
    write_text(out / _WRITTEN, json.dumps(stored) + "\n")
    for name, text in texts.items():
        write_text(out / name, text)


def _checksums(out: Path) -> list[str]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return list(json.loads((out / _WRITTEN).read_bytes())["checksums"])
    return []


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]
