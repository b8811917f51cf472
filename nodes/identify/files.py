"""Feature tables: a column a feature, and optional columns for the label, the batch and the time."""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, tzinfo
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.tables import Row, Table, open_table
from wakeline.numerics.grouping import members_by
from wakeline.pipeline.errors import InputError

LABEL = ("label", "class")
BATCH = ("batch", "track", "passage")
TIME = ("time", "time_s", "timestamp")
# Columns that say which row it is, and nothing of the object. A spreadsheet's index has no name.
ROW_NAMES = ("id", "index", "row", "Unnamed: 0")
# The batch of a table that has no such column.
WHOLE = "0"
# Which columns are features is read from this many rows.
_SAMPLE_ROWS = 1000
_WITH_UNIT = re.compile(r"[-+(]?\d[\d.,]* ?\D{0,8}")


class FeatureRow(NamedTuple):
    names: tuple[str, ...]
    values: list[float]
    """NaN where missing."""
    batch: str | None
    label: str | None
    time: float | None


class FeatureTable(NamedTuple):
    names: tuple[str, ...]
    rows: NDArray[np.float64]
    batches: list[str] | None
    labels: list[str]

    def batch_rows(self) -> dict[str, NDArray[np.float64]]:
        """Each batch's rows, in order of first appearance."""
        numbers = members_by(self.batches or [WHOLE] * len(self.rows))
        return {batch: self.rows[own] for batch, own in numbers.items()}


def read_table(path: Path, names: Sequence[str] | None = None, *, labelled: bool = False) -> FeatureTable:
    """A whole table: the features `names`, or else every column of numbers."""
    rows = list(stream_table(path, names, labelled=labelled))
    batches = None if rows[0].batch is None else [str(row.batch) for row in rows]
    labels = [row.label for row in rows if row.label is not None]
    return FeatureTable(rows[0].names, np.array([row.values for row in rows]), batches, labels)


def stream_table(
    path: Path, names: Sequence[str] | None = None, *, labelled: bool = False, timed: bool = False, zone: tzinfo = UTC
) -> Iterator[FeatureRow]:
    """A table's rows one by one, with their labels and times only where those are asked for."""
    with open_table(path, *[LABEL] * labelled, *(names or ())) as table:
        label, batch, time = (table.find(aliases) for aliases in (LABEL, BATCH, TIME))
        rows = table.rows()
        sample = list(islice(rows, _SAMPLE_ROWS))
        if not sample:
            raise InputError("the table has no rows", place=path)
        if names is None:
            others = {label, batch, time, *map(table.find, ROW_NAMES)}
            free = [(at, name) for at, name in enumerate(table.names) if name and at not in others]
            names = [name for at, name in free if _numeric(table, sample, at)]
        if not names:
            raise table.error(table.header, None, "no column holds numbers")
        columns, features = [table.column(name) for name in names], tuple(names)
        for row in chain(sample, rows):
            yield FeatureRow(
                features,
                table.row_numbers(row, columns, missing=True),
                None if batch is None else table.text(row, batch),
                table.text(row, label) if labelled and label is not None else None,
                table.seconds(row, time, zone) if timed and time is not None else None,
            )


def _numeric(table: Table, sample: list[Row], column: int) -> bool:
    """Whether most of a column's filled cells are numbers. One with a unit counts, so that it is refused by name."""
    votes = 0
    for row in sample:
        try:
            votes += not math.isnan(table.number(row, column, missing=True))
        except InputError:
            votes += 1 if _WITH_UNIT.fullmatch(row.cells[column]) else -1
    return votes >= 0
