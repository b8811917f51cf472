"""Files for users: written whole or not at all, and tables that open safely in a spreadsheet."""

import codecs
import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

from wakeline.pipeline.disk import write_whole
from wakeline.pipeline.errors import InputError

# A spreadsheet runs a cell that begins with one of these as a formula.
_FORMULA = ("=", "+", "-", "@")


def as_text(cell: object) -> object:
    """`cell`, behind an apostrophe where it is text that a spreadsheet would run. Numbers stay numbers."""
    if not isinstance(cell, str):
        return cell
    text = cell.encode(errors="backslashreplace").decode()
    return f"'{text}" if text.lstrip().startswith(_FORMULA) else text


def csv_lines(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """CSV with all text in quotes, so that no semicolon or tab in a name begins a cell. None is an empty cell."""
    # A writer returns what its file's `write` does, which here is the line itself.
    echo = SimpleNamespace(write=str)
    yield csv.writer(echo).writerow(map(as_text, headings))
    quoting = csv.writer(echo, quoting=csv.QUOTE_NONNUMERIC)
    yield from (quoting.writerow(map(as_text, row)) for row in rows)


def write_csv(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    """The same in a file, with the mark by which spreadsheets know UTF-8."""
    return write_file(path, chain([codecs.BOM_UTF8], map(str.encode, csv_lines(headings, rows))))


def write_file(path: Path, pieces: Iterable[bytes]) -> Path:
    """Write a file, or the one that `path` links to. Where that fails, as on a full disk, an earlier one is whole."""
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            path.write_bytes(b"".join(pieces))
        else:
            write_whole(path.resolve(), pieces, durable=False)
    except OSError as error:
        kept = ". The earlier file is unchanged" if path.is_file() else ""
        raise InputError(f"{path}: it cannot be written: {error.strerror}{kept}") from error
    return path
