"""Tables that open safely in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

# A spreadsheet runs a cell that begins with one of these as a formula.
_FORMULA = ("=", "+", "-", "@")


def as_text(cell: object) -> object:
    """`cell`, behind an apostrophe where it is text that a spreadsheet would run. Numbers stay numbers."""
    if not isinstance(cell, str):
        return cell
    text = cell.encode(errors="backslashreplace").decode()
    return f"'{text}" if text.lstrip().startswith(_FORMULA) else text


def write_rows(file: TextIO, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """CSV with all text in quotes, so that no semicolon or tab in a name begins a cell. None is an empty cell."""
    csv.writer(file).writerow(map(as_text, headings))
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(as_text, row) for row in rows)


def write_csv(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    """The same in a file, with the mark by which spreadsheets know UTF-8."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        write_rows(file, headings, rows)
    return path
