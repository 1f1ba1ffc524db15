"""metrics.csv on the disk, where a user may sort it, add to it, or save it from a spreadsheet."""

import csv
import io
import math
import re
import shutil
from itertools import count
from pathlib import Path
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import atomic_write

Cells = dict[str, str]
# A spreadsheet may save a user's remarks in any encoding. Their bytes are kept as they are.
_ERRORS = "surrogateescape"
_THOUSANDS = re.compile(r"^-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$")


def read_cells(path: Path) -> tuple[list[str], list[Cells]]:
    """The header and the rows."""
    text = path.read_text(encoding="utf-8-sig", errors=_ERRORS).lstrip()
    if "\0" in text:
        raise ValueError("it is not UTF-8 text")
    separator = max(",;\t", key=text.partition("\n")[0].count)
    rows = csv.DictReader(io.StringIO(text), delimiter=separator, restkey="", restval="")
    rows.fieldnames = header = [name.strip() for name in rows.fieldnames or ()]
    cells = [{n: str(cell) for n, cell in row.items() if str(cell).strip()} for row in rows]
    if separator == "," or re.search(r"\d\.\d", text):  # then a comma is no decimal mark
        cells = [{n: _THOUSANDS.sub(_joined, cell) for n, cell in row.items()} for row in cells]
    return header, [*filter(None, cells)]


def _joined(number: re.Match[str]) -> str:
    return number[0].replace(",", "")


def number_in_cell(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))  # no number of ours has a comma but for its point
    except ValueError:
        return None


class MetricsFile:
    """It keeps a user's columns. If writing would lose any other edit, it first makes a copy."""

    def __init__(self) -> None:
        self._written, self._stamp, self._taken = 0, tuple[int, ...](), tuple[int, ...]()
        self._columns: list[str] = []
        self._theirs: dict[float | None, Cells] = {}  # by step

    def write(self, path: Path, columns: list[str], rows: list[Cells]) -> None:
        as_left = path.exists() and _stamp(path) == self._stamp
        if path.exists() and _stamp(path) not in (self._stamp, self._taken):
            self._take_edits(path, columns, rows)
            self._taken = _stamp(path)  # Excel may hold it for long
        rows = rows if not self._theirs else [self._with_theirs(row) for row in rows]
        columns = [*dict.fromkeys([*columns, *(n for row in self._theirs.values() for n in row)])]
        if as_left and columns == self._columns:
            with path.open("ab") as file:
                file.write(_text(columns, rows[self._written :]).encode(errors=_ERRORS))
        else:
            text = _text(columns, [dict(zip(columns, columns)), *rows])
            # Without the mark, Excel takes UTF-8 for the local encoding.
            marked = not text.isascii() and text == text.encode(errors="replace").decode()
            with atomic_write(path) as whole:
                whole.write(text.encode("utf-8-sig" if marked else "utf-8", _ERRORS))
        self._written, self._columns, self._stamp = len(rows), columns, _stamp(path)

    def _with_theirs(self, row: Cells) -> Cells:
        return {**self._theirs.get(float(row["step"]), {}), **row}

    def _take_edits(self, path: Path, columns: list[str], rows: list[Cells]) -> None:
        ours: dict[Any, Cells] = {float(row["step"]): row for row in rows}
        last, lost = max(ours, default=0), False
        try:
            found = read_cells(path)[1]
        except (ValueError, csv.Error):
            found, lost = [], True
        for row in found:
            step = number_in_cell(row.get("step", ""))
            theirs = {name: cell for name, cell in row.items() if name and name not in columns}
            if theirs and step is not None:
                self._theirs.setdefault(step, {}).update(theirs)
            if step in ours:
                lost |= any(not _same(row[n], ours[step].get(n)) for n in row.keys() - theirs)
            else:  # a row from after the checkpoint is taken back, unless it has a remark
                remarks = None in map(number_in_cell, theirs.values())
                lost |= step is None or step <= last or remarks
        if lost:
            names = (path.with_name(f"{path.stem}-edited-{n}.csv") for n in count(1))
            shutil.copy(path, next(name for name in names if not name.exists()))


def _same(theirs: str, ours: str | None) -> bool:
    """But for a spreadsheet's rounding."""
    number = number_in_cell(theirs)
    return theirs == ours or bool(
        ours and number is not None and math.isclose(number, float(ours), rel_tol=0.01)
    )


def _text(columns: list[str], rows: list[Cells]) -> str:
    csv.DictWriter(text := io.StringIO(), columns, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def read_numbers(path: Path, required: tuple[str, ...]) -> list[dict[str, float | None]]:
    """By step. A row without the last of `required` is still being written, or is a user's."""
    try:
        header, rows = read_cells(path)
        if missing := [name for name in required if header and name not in header]:
            raise ValueError(f"it has no column {missing[0]}")
        names = [*required, *(n for n in header if n.isprintable() and n not in ("", *required))]
        whole = [row for row in rows if required[-1] in row and "step" in row]
        for name, cell in ((name, row[name]) for row in whole for name in required if name in row):
            if number_in_cell(cell) is None:
                raise ValueError(f"{name} is {cell!r:.40}, not a number")
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"cannot read the metrics in {path}: {error}") from None
    numbers = [{name: number_in_cell(row.get(name, "")) for name in names} for row in whole]
    return sorted(numbers, key=lambda row: row["step"] or 0)
