"""The one reader of CSV tables, as programs, spreadsheets and people write them."""

import csv
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, tzinfo
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.daynumbers import day_seconds, days_at_1970
from wakeline.formats.decimals import decimal_mark, spelled_number
from wakeline.formats.times import parse_time
from wakeline.pipeline.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
# The year 2286. A larger time is in milliseconds.
LATEST_S = 1e10
# The comma comes last, since a table with any of the others may hold decimal commas.
_SEPARATORS = "\t;|,"
# The separator, the header and the decimal mark are read from this many lines.
_SAMPLE_LINES = 100
# The decimal mark is read from this many cells of each of those.
_SAMPLE_CELLS = 500
# Room for 200,000 numbers in one row.
_LONGEST_LINE = 4_000_000
_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
# What spreadsheets call a row that sums up the others, in their commonest languages.
_TOTAL = re.compile(
    r"((grand |sub-?|.+ )?totals?|sum|summe|gesamt(ergebnis)?|somme|suma|totale|totalt|totaal|[合总]计):?"
)
# These words can also be labels, so they sum up only at the foot of a table.
_STATISTIC = re.compile(r"(average|avg|mean|median|min(imum)?|max(imum)?|std|stdev|count):?")
_NUMBER_OR_BLANK = re.compile(r"[-+\d.,' eE]*|#.*")

Names = str | Sequence[str]
"""A column's name, or several that mean the same, the preferred one first."""


class Row(NamedTuple):
    """One row: the file's line where it begins, from 1, and one cell a column, without the spaces around it."""

    line: int
    cells: list[str]


def column_key(name: str) -> str:
    """`name` without letter case, spaces, `_`, `-`, `#` and brackets: `Shaft (Hz)` and `shaft_hz` are one column."""
    return re.sub(r"[\s_#()\[\]]+|(?<=\w)-", "", unicodedata.normalize("NFKC", name).casefold())


@contextmanager
def open_table(path: Path, *expected: Names) -> Iterator["Table"]:
    """The UTF-8 table at `path`, whose header has the `expected` columns."""
    try:
        file = path.open(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(str(error.strerror), place=path) from error
    with file:
        yield Table(file, str(path), *expected)


class Table:
    """A header, and the rows below it, which are read once, as they are asked for. `place` names it in errors."""

    def __init__(self, file: TextIO, place: str, *expected: Names) -> None:
        self.place = place
        lines = self._lines(file)
        sample = list(islice(lines, _SAMPLE_LINES))
        layouts = [_Layout(sample, separator, expected) for separator in _SEPARATORS]
        layout = max(layouts, key=lambda layout: layout.fit)
        if layout.header is None:
            raise InputError("the table is empty", place=place)
        self.header: Row = layout.header
        self.names = list(self.header.cells)
        """The column names as they are written. A column that has none, such as an index, has an empty one."""
        while not self.names[-1]:
            self.names.pop()
        cells = (cell for row in layout.rows for cell in row.cells[:_SAMPLE_CELLS])
        self._decimal = decimal_mark(cells, layout.separator)
        self._reader = csv.reader(
            islice(chain(sample, lines), layout.header_end, None),
            delimiter=layout.separator,
            skipinitialspace=True,
            strict=True,
        )
        self._lines_above = layout.header_end
        self._first_rows = [row for row in layout.rows if row.line > self.header.line and not _summary_word(row)]
        self._days_at_1970: dict[int, int | None] = {}
        for names in expected:
            self.column(names)

    def find(self, names: Names) -> int | None:
        """The number of the column with one of these names, or None."""
        for name in _each(names):
            found = [i for i, own in enumerate(self.names) if own == name]
            found = found or [i for i, own in enumerate(self.names) if column_key(own) == column_key(name)]
            if len(found) > 1:
                raise self.error(self.header, None, f"{len(found)} columns are called {name!r}; rename all but one")
            if found:
                return found[0]
        return None

    def column(self, names: Names) -> int:
        """The number of a column that must be there."""
        found = self.find(names)
        if found is None:
            shown = ", ".join(name[:30] for name in self.names[:12]) + ", ..." * (len(self.names) > 12)
            raise self.error(self.header, None, f"no column {_each(names)[0]!r} among {shown}")
        return found

    def __iter__(self) -> Iterator[Row]:
        return self.rows()

    def rows(self, skip: Callable[[InputError], None] | None = None) -> Iterator[Row]:
        """The rows that hold data, and not a total or a mean of the others.

        A malformed one raises or, given `skip`, is reported to it and left out.
        """
        foot: dict[str, Row] = {}
        labels: set[str] = set()
        below_data = False
        for row in self._filled_rows(skip):
            word = _summary_word(row)
            if word and _TOTAL.fullmatch(word):
                continue
            if word and below_data and word not in labels and word not in foot:
                foot[word] = row
                continue
            # Data follows them, so these were no foot.
            labels.update([word], foot)
            yield from foot.values()
            foot.clear()
            below_data = True
            yield row

    def _filled_rows(self, skip: Callable[[InputError], None] | None) -> Iterator[Row]:
        width = len(self.names)
        while True:
            line = self._lines_above + self._reader.line_num + 1
            try:
                cells = [cell.strip() for cell in next(self._reader)]
                if any(cells[width:]):
                    raise csv.Error(f"{len(cells)} cells under {width} column names")
            except StopIteration:
                return
            except csv.Error as error:
                problem = self.error(Row(line, []), None, f"{error}; check this row's quotes and separators")
                if skip is None:
                    raise problem from error
                skip(problem)
                continue
            if any(cells):
                yield Row(line, cells if len(cells) == width else (cells + [""] * width)[:width])

    def text(self, row: Row, column: int) -> str:
        """A cell that must hold something, such as a label, in one spelling of its accents and spaces."""
        if not row.cells[column]:
            raise self.error(row, column, "the cell is empty")
        return " ".join(unicodedata.normalize("NFC", row.cells[column]).split())

    def number(self, row: Row, column: int, *, missing: bool = False) -> float:
        """A cell's finite value. With `missing`, an empty cell, `NaN` or `n/a` gives NaN instead of an error."""
        cell = row.cells[column]
        try:
            value = float(cell)
            if math.isfinite(value) and self._is_plain(cell):
                return value
        except ValueError:
            pass
        if cell.casefold() in _MISSING:
            if missing:
                return math.nan
            raise self.error(row, column, f"a number is needed, and the cell is {repr(cell) if cell else 'empty'}")
        try:
            return spelled_number(cell, self._decimal)
        except ValueError as error:
            raise self.error(row, column, f"{cell[:40]!r} {error}") from None

    def row_numbers(self, row: Row, columns: Sequence[int], *, missing: bool = False) -> list[float]:
        """`number` of each of the `columns`. A row of plain numbers is read at once, which is four times as fast."""
        cells = [row.cells[column] for column in columns]
        try:
            values = list(map(float, cells))
            if math.isfinite(sum(values)) and self._is_plain("".join(cells)):
                return values
        except ValueError:
            pass
        return [self.number(row, column, missing=missing) for column in columns]

    def numbers(self, rows: Iterable[Row], columns: Sequence[int], *, missing: bool = False) -> NDArray[np.float64]:
        """(rows, columns) of `number`."""
        values = [self.row_numbers(row, columns, missing=missing) for row in rows]
        return np.array(values, np.float64).reshape(len(values), len(columns))

    def _is_plain(self, text: str) -> bool:
        """Whether Python reads numbers in this `text` as the table means them."""
        return "_" not in text and (self._decimal == "." or "." not in text)

    def seconds(self, row: Row, column: int, zone: tzinfo = UTC) -> float:
        """A cell's time: a number of seconds, or a date or a day number as seconds since 1970."""
        number = None
        with suppress(InputError):
            number = self.number(row, column)
        try:
            if number is None:
                return parse_time(row.cells[column], zone)
            if column not in self._days_at_1970:
                self._days_at_1970[column] = days_at_1970(self.names[column], self._first_numbers(column))
            if zero := self._days_at_1970[column]:
                return day_seconds(number - zero, zone)
        except InputError as error:
            raise self.error(row, column, str(error)) from None
        if not 0 <= number < LATEST_S:
            raise self.error(row, column, f"{row.cells[column]} is not a time in seconds, from 1970 UTC or the start")
        return number

    def _first_numbers(self, column: int) -> list[float]:
        numbers = []
        for row in self._first_rows:
            with suppress(InputError, IndexError):
                numbers.append(self.number(row, column))
        return numbers

    def error(self, row: Row, column: int | None, cause: str) -> InputError:
        """An error that names the file, the line and the column, for the caller to raise."""
        where = "" if column is None else f", column {self.names[column][:40] or column + 1}"
        return InputError(cause, place=f"{self.place}, line {row.line}{where}")

    def _lines(self, file: TextIO) -> Iterator[str]:
        try:
            while line := file.readline(_LONGEST_LINE):
                if len(line) == _LONGEST_LINE:
                    raise InputError(f"a line is longer than {_LONGEST_LINE:,} characters", place=self.place)
                if "\0" in line:
                    raise InputError("this holds zero bytes, so it is not UTF-8 text, or is damaged", place=self.place)
                yield line.rstrip(" \r\n") + "\n"
        except UnicodeDecodeError as error:
            raise InputError("this is not UTF-8 text; save it as CSV UTF-8", place=self.place) from error


class _Layout:
    """The first lines as one separator splits them: where the header is, and how well the rest fits under it."""

    def __init__(self, sample: list[str], separator: str, expected: Sequence[Names]) -> None:
        self.separator = separator
        self.rows: list[Row] = []
        ends = []
        reader = csv.reader(sample, delimiter=separator, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells) and not sample[line - 1].lower().startswith("sep="):
                    self.rows.append(Row(line, [cell.strip() for cell in cells]))
                    ends.append(reader.line_num)
                line = reader.line_num + 1
        except csv.Error:  # a cell past the size limit, which is what a wrong separator makes of a long row
            pass
        self.header: Row | None = None
        self.header_end = 0
        self.fit = (False, -1)
        """Whether the header has the expected names, and how many rows are as wide as it. The best layout is taken."""
        if not self.rows:
            return
        named = next((i for i, row in enumerate(self.rows) if expected and _has(row, expected)), None)
        at = _first_full_row(self.rows) if named is None else named
        self.header, self.header_end = self.rows[at], ends[at]
        width = len(self.header.cells)
        fitting = 1 + sum(len(row.cells) == width for row in self.rows[at + 1 :])
        # A lone column fits any separator but the comma, which there is a decimal mark.
        self.fit = (named is not None, fitting * (width > 1))


def _first_full_row(rows: list[Row]) -> int:
    """A header fills as many cells as the rows do, and a title fewer. An index column's name may be empty."""
    has_columns = _commonest(len(row.cells) for row in rows) > 1
    filled = [sum(map(bool, row.cells[1:])) for row in rows]
    enough = min(max(_commonest(filled), int(has_columns)), max(filled))
    enough -= enough // 8  # No title is nearly as wide as a wide table, whose header may have a blank or two.
    return next(at for at, count in enumerate(filled) if count >= enough)


def _each(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _has(row: Row, expected: Sequence[Names]) -> bool:
    keys = {column_key(cell) for cell in row.cells}
    return all(any(column_key(name) in keys for name in _each(names)) for names in expected)


def _summary_word(row: Row) -> str:
    """The word, such as `total` or `mean`, that begins a row which otherwise holds only numbers. Else empty."""
    filled = filter(None, row.cells)
    word = next(filled).casefold()
    named = _TOTAL.fullmatch(word) or _STATISTIC.fullmatch(word)
    return word if named and all(map(_NUMBER_OR_BLANK.fullmatch, filled)) else ""


def _commonest(counts: Iterable[int]) -> int:
    """Of counts that are equally common, the largest."""
    return max(Counter(counts).items(), key=lambda item: item[::-1])[0]
