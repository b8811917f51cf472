"""The two tables that users bring: DEMON spectra, and their labels."""

import re
from collections.abc import Iterator
from math import isnan
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.tables import Row, Table, open_table
from wakeline.nodes.blades.grid import EvenGrid
from wakeline.nodes.blades.shafts import FASTEST_HZ, SLOWEST_HZ
from wakeline.nodes.messages.acoustic import BLADE_COUNTS
from wakeline.pipeline.errors import InputError, naming

NAME, VESSEL = ("id", "file", "name"), ("vessel", "ship", "mmsi")
SHAFT_HZ, SHAFT_RPM = ("shaft_hz", "shaft rate hz"), ("rpm", "shaft_rpm")


class Label(NamedTuple):
    """What is known of one spectrum or recording."""

    name: str
    vessel: str
    shaft_hz: float | None
    blades: int | None
    line: int


def read_spectra(path: Path, *, db: bool = False) -> Iterator[tuple[str, NDArray[np.float64], float]]:
    """Each row's id, its power from 0 Hz with zero where it has no value, and the step in Hz."""
    with open_table(path) as table:
        columns, hz = _frequencies(table)
        with naming(f"{table.place}, line {table.header.line}"):
            grid = EvenGrid.for_bins(hz)
        count = 0
        for count, row in enumerate(table, 1):  # noqa: B007
            yield table.text(row, 0), grid.resampled(_power(table, row, columns, db)), grid.step_hz
        if not count:
            raise InputError(f"{path}: there is a header, and no spectrum below it")


def read_labels(path: Path) -> list[Label]:
    """The rows that give a shaft rate, a blade count or both. A row that names no vessel is a vessel of its own."""
    labels = []
    with open_table(path, NAME, "blades") as table:
        name, blades, vessel = table.column(NAME), table.column("blades"), table.column(VESSEL)
        shaft, a_second = (table.find(SHAFT_HZ), 1) if table.find(SHAFT_HZ) is not None else (table.find(SHAFT_RPM), 60)
        for row in table:
            count = table.number(row, blades, missing=True)
            shaft_hz = np.nan if shaft is None else table.number(row, shaft, missing=True) / a_second
            if not isnan(count) and count not in BLADE_COUNTS:
                raise table.error(row, blades, f"{count:g} blades; the classes are 3 to 7")
            if shaft_hz < SLOWEST_HZ or shaft_hz > FASTEST_HZ:
                cause = f"{shaft_hz:g} Hz is outside {SLOWEST_HZ:g} to {FASTEST_HZ:g} Hz; for RPM, name the column rpm"
                raise table.error(row, shaft, cause)
            if not (isnan(count) and isnan(shaft_hz)):
                own = table.text(row, name)
                whose = table.text(row, vessel).casefold() if row.cells[vessel] else own
                known = None if isnan(shaft_hz) else shaft_hz, None if isnan(count) else int(count)
                labels.append(Label(own, whose, *known, row.line))
    if not labels:
        raise InputError(f"{path}: no row gives a blade count or a shaft rate")
    return labels


def _frequencies(table: Table) -> tuple[list[int], NDArray[np.float64]]:
    """The columns after the id, in rising order, and their frequencies."""
    header = Row(table.header.line, [re.sub(r"(?i)\s*hz$", "", name) for name in table.names])
    if len(header.cells) < 10:
        raise table.error(header, None, "an id column is needed, then one column for each frequency in Hz")
    hz = table.numbers([header], range(1, len(header.cells)))[0]
    order = np.argsort(hz)
    if (same := np.flatnonzero(np.diff(hz[order]) == 0)).size:
        raise table.error(header, int(order[same[0]]) + 1, "this frequency heads two columns")
    return (order + 1).tolist(), hz[order]


def _power(table: Table, row: Row, columns: list[int], db: bool) -> NDArray[np.float64]:
    values = table.numbers([row], columns, missing=True)[0]
    if db:
        values = 10 ** ((values - np.nanmax(values, initial=-np.inf)) / 10)
    elif (negative := np.flatnonzero(values < 0)).size:
        raise table.error(row, columns[negative[0]], "power cannot be negative; for decibels, add --db")
    return np.asarray(np.nan_to_num(values))
